//! `ottla policy new`: writes a crate that needs neither a checkout nor this binary to build.
//!
//! The SDK is on no registry, so its sources travel in the binary and go into the crate. They are
//! reached through links inside this package, which `cargo package` follows.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::cli::output::shell_word;

macro_rules! sdk_sources {
    ($($path:literal),* $(,)?) => {
        &[$((concat!("sdk/src/", $path), include_str!(concat!("../../../sdk/", $path)))),*]
    };
}

const SDK_SOURCES: &[(&str, &str)] = sdk_sources![
    "abi/decode.rs",
    "abi/encode.rs",
    "abi/guest.rs",
    "abi/mod.rs",
    "codec.rs",
    "compression.rs",
    "consumers.rs",
    "hotset.rs",
    "lib.rs",
    "log.rs",
    "parameters.rs",
    "partition.rs",
    "placement.rs",
    "retention.rs",
    "samples.rs",
    "topic.rs",
    "units.rs",
    "volume.rs",
];

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Where the crate goes; the policy is named after it
    dir: PathBuf,
    /// The decision that the policy makes
    #[arg(long)]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Which segments are uploaded, and which leave the local disk
    Hotset,
    /// What is deleted for good
    Retention,
    /// With which codec batches are stored and segments uploaded
    Compression,
    /// Which volumes hold a partition
    Placement,
}

pub(super) fn run(Arguments { dir, kind }: Arguments) -> Result<(), Box<dyn Error>> {
    let name = create(&dir, kind)?;
    if let Some(manifest) = enclosing_workspace(&dir) {
        let _ = writeln!(
            io::stderr(),
            "note: the crate is a workspace of its own; if `members` in {} covers it, \
             add it to `exclude` there",
            manifest.display()
        );
    }
    let _ = writeln!(
        io::stdout(),
        "Wrote the policy `{name}` to {source}. To run it:\n\n    \
         ottla policy build {dir}\n    \
         ottla policy load {module} --topics REGEX",
        source = dir.join("src/lib.rs").display(),
        module = shell_word(&dir.join(format!("{name}.wasm")).to_string_lossy()),
        dir = shell_word(&dir.to_string_lossy()),
    );
    Ok(())
}

/// Writes the crate, and returns its name.
fn create(dir: &Path, kind: Kind) -> Result<String, String> {
    let failed = |path: &Path, error| format!("cannot create {}: {error}", path.display());
    // `.` and `..` have a name only once they are resolved.
    let resolved = fs::create_dir_all(dir).and_then(|()| dir.canonicalize());
    let resolved = resolved.map_err(|error| failed(dir, error))?;
    let name = dir.file_name().or(resolved.file_name()).unwrap_or_default();
    let name = package_name(&name.to_string_lossy());

    let files = files(&name, kind);
    let mut paths = files.iter().map(|(path, _)| dir.join(path));
    if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
        return Err(format!("{} exists already; choose another directory", taken.display()));
    }
    for (path, text) in files {
        let path = dir.join(path);
        write_new(&path, &text).map_err(|error| failed(&path, error))?;
    }
    Ok(name)
}

fn files(name: &str, kind: Kind) -> Vec<(&'static str, String)> {
    let policy = match kind {
        Kind::Hotset => include_str!("templates/hotset.rs"),
        Kind::Retention => include_str!("templates/retention.rs"),
        Kind::Compression => include_str!("templates/compression.rs"),
        Kind::Placement => include_str!("templates/placement.rs"),
    };
    let fill = |manifest: &str| {
        manifest
            .replace("{name}", name)
            .replace("{version}", env!("CARGO_PKG_VERSION"))
            .replace("{rust-version}", env!("CARGO_PKG_RUST_VERSION"))
    };
    let manifests = [
        ("Cargo.toml", fill(include_str!("templates/policy.toml"))),
        ("sdk/Cargo.toml", fill(include_str!("templates/sdk.toml"))),
    ];
    let copies = [
        ("src/lib.rs", policy),
        (".gitignore", "/target\n/*.wasm\n"),
        // Pins every dependency, however indirect, to the version that the SDK was tested with.
        // Cargo drops the entries that the crate does not need when it first runs.
        ("Cargo.lock", include_str!("../../../sdk.lock")),
        ("sdk/wit/policy.wit", include_str!("../../../wit/policy.wit")),
    ];
    let copies = copies.iter().chain(SDK_SOURCES).map(|&(path, text)| (path, text.to_owned()));
    manifests.into_iter().chain(copies).collect()
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// The nearest thing to a directory's name that both Cargo and the broker accept.
fn package_name(directory: &str) -> String {
    const TAKEN: [&str; 2] = ["default", "ottla-policy-sdk"];
    let words = directory.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase();
    match name.chars().next() {
        None => "policy".into(),
        Some('a'..='z') if !TAKEN.contains(&name.as_str()) => name,
        Some(_) => format!("policy-{name}"),
    }
}

/// The manifest of a workspace around `dir`. Cargo refuses one whose member is a workspace too.
fn enclosing_workspace(dir: &Path) -> Option<PathBuf> {
    let has_members = |manifest: &PathBuf| {
        let table = fs::read_to_string(manifest).ok().and_then(|text| text.parse().ok());
        table.is_some_and(|table: toml::Table| {
            table.get("workspace").is_some_and(|workspace| workspace.get("members").is_some())
        })
    };
    dir.canonicalize().ok()?.ancestors().skip(1).map(|dir| dir.join("Cargo.toml")).find(has_members)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

    fn listing(dir: &Path) -> BTreeSet<PathBuf> {
        let mut files = BTreeSet::new();
        for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
            let name = PathBuf::from(entry.file_name());
            if entry.path().is_dir() {
                files.extend(listing(&entry.path()).iter().map(|file| name.join(file)));
            } else if !name.to_string_lossy().starts_with('.') {
                files.insert(name);
            }
        }
        files
    }

    fn manifest(path: PathBuf) -> toml::Table {
        fs::read_to_string(path).unwrap().parse().unwrap()
    }

    #[test]
    fn the_crate_gets_every_file_of_the_sdk() {
        let dir = tempfile::tempdir().unwrap();
        create(dir.path(), Kind::Hotset).unwrap();
        for (copy, original) in [("sdk/src", "sdk"), ("sdk/wit", "wit")] {
            let original = listing(&Path::new(PACKAGE).join(original));
            assert_eq!(listing(&dir.path().join(copy)), original, "add the new file to `files`");
        }
    }

    #[test]
    fn the_copy_of_the_sdk_has_the_dependencies_of_the_original() {
        let dir = tempfile::tempdir().unwrap();
        create(dir.path(), Kind::Hotset).unwrap();
        let workspace = manifest(Path::new(PACKAGE).join("../Cargo.toml"));
        let original = manifest(Path::new(PACKAGE).join("../policy-sdk/Cargo.toml"));
        let names = original["dependencies"].as_table().unwrap().keys();
        let inherited = &workspace["workspace"]["dependencies"];
        let expected = names.map(|name| (name.clone(), inherited[name].clone()));
        let copy = manifest(dir.path().join("sdk/Cargo.toml"));
        assert_eq!(copy["dependencies"], toml::Table::from_iter(expected).into());
    }

    #[test]
    fn nothing_is_written_if_anything_would_be_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        write_new(&dir.path().join("src/lib.rs"), "mine").unwrap();
        let error = create(dir.path(), Kind::Retention).unwrap_err();
        assert!(error.contains("src/lib.rs exists already"), "{error}");
        assert_eq!(listing(dir.path()), ["src/lib.rs".into()].into());
        assert_eq!(fs::read_to_string(dir.path().join("src/lib.rs")).unwrap(), "mine");
    }

    #[test]
    fn any_directory_gives_a_name() {
        for (directory, name) in [
            ("keep_newest-2", "keep_newest-2"),
            ("My policy v1.2", "my-policy-v1-2"),
            (".hidden", "hidden"),
            ("7days", "policy-7days"),
            ("default", "policy-default"),
            ("規則", "policy"),
        ] {
            assert_eq!(package_name(directory), name);
        }
    }
}
