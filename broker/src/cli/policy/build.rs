//! `ottla policy build`: has Cargo compile a crate to WebAssembly, and puts the module in place.

use std::env;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{self, Path, PathBuf};
use std::process::{self, Command, Stdio};

use crate::cli::output::shown;
use serde::Deserialize;

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The directory that holds the policy's Cargo.toml
    dir: PathBuf,
    /// The module's file, or a directory for it [default: DIR/NAME.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) fn run(Arguments { dir, out }: Arguments) -> Result<(), Box<dyn Error>> {
    let name = package_name(&dir.join("Cargo.toml"))?;
    let built = compile(&dir)?;
    let mut out = out.unwrap_or(dir);
    if out.is_dir() {
        out.push(format!("{name}.wasm"));
    }
    install(&built, &out).map_err(|error| format!("cannot write {}: {error}", out.display()))?;
    let _ = writeln!(io::stdout(), "{}", shown(out.display()));
    Ok(())
}

/// The name in a manifest, if that describes a crate which can become a module.
fn package_name(manifest: &Path) -> Result<String, String> {
    let path = manifest.display();
    let text = fs::read_to_string(manifest).map_err(|error| {
        format!("cannot read {path}: {error}; `ottla policy new` writes a policy's crate")
    })?;
    let manifest: toml::Table = text.parse().map_err(|error| format!("{path}: {error}"))?;
    let field = |table: &str, key: &str| manifest.get(table)?.get(key);

    let name = field("package", "name").and_then(toml::Value::as_str);
    let name = name.ok_or_else(|| format!("{path} has no package; name the policy's own crate"))?;
    let types = field("lib", "crate-type").and_then(toml::Value::as_array);
    if !types.is_some_and(|types| types.contains(&"cdylib".into())) {
        return Err(format!(
            "a policy is a cdylib; add this to {path}:\n\n[lib]\ncrate-type = [\"cdylib\"]"
        ));
    }
    Ok(name.into())
}

/// Returns where Cargo left the module. Its own messages go straight to standard error.
fn compile(dir: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let manifest = dir.join("Cargo.toml").canonicalize()?;
    let mut cargo = Command::new("cargo");
    // In the crate's directory, so that its toolchain file and Cargo settings count.
    cargo.current_dir(dir).stdout(Stdio::piped());
    cargo.args(["build", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    // The release profile, with whatever a workspace adds for its modules under this name.
    cargo.args(["--profile=policy", "--config=profile.policy.inherits='release'"]);
    if let Some(Ok(target_dir)) = env::var_os("CARGO_TARGET_DIR").map(path::absolute) {
        cargo.env("CARGO_TARGET_DIR", target_dir);
    }
    let mut cargo = cargo.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => "cannot find cargo; install Rust from https://rustup.rs".into(),
        _ => format!("cannot run cargo: {error}"),
    })?;

    let module = cargo.stdout.take().and_then(|messages| find_module(messages, &manifest));
    if cargo.wait()?.success() {
        Ok(module.ok_or("cargo reported no .wasm file for the crate")?)
    } else if lacks_target(dir) {
        Err(format!("Rust lacks the WebAssembly target; run `rustup target add {TARGET}`").into())
    } else {
        Err(format!("cargo could not build {}", dir.display()).into())
    }
}

/// Reads Cargo's messages to their end. A dependency may be a cdylib too, so the manifest counts.
fn find_module(messages: impl Read, manifest: &Path) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        filenames: Vec<PathBuf>,
    }

    BufReader::new(messages)
        .split(b'\n')
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_slice::<Artifact>(&line).ok())
        .filter(|artifact| artifact.manifest_path.canonicalize().is_ok_and(|path| path == manifest))
        .flat_map(|artifact| artifact.filenames)
        .filter(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .last()
}

fn lacks_target(dir: &Path) -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.current_dir(dir).args(["--print=target-libdir", "--target", TARGET]);
    rustc.output().is_ok_and(|output| {
        let libraries = String::from_utf8_lossy(&output.stdout);
        output.status.success() && !Path::new(libraries.trim_end()).exists()
    })
}

/// A broker may be watching `out`. It ignores hidden files, so it never sees half a module.
fn install(built: &Path, out: &Path) -> io::Result<()> {
    let hidden = out.with_file_name(format!(".ottla-build-{}", process::id()));
    let replace = || {
        let mut file = File::create(&hidden)?;
        io::copy(&mut File::open(built)?, &mut file)?;
        file.sync_all()?;
        fs::rename(&hidden, out)
    };
    replace().inspect_err(|_| _ = fs::remove_file(&hidden))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_crate_that_cannot_be_a_module_is_told_what_it_lacks() {
        let dir = tempfile::tempdir().unwrap();
        let manifest = dir.path().join("Cargo.toml");
        assert!(package_name(&manifest).unwrap_err().contains("ottla policy new"));
        let check = |text| fs::write(&manifest, text).map(|()| package_name(&manifest)).unwrap();
        assert!(check("[workspace]").unwrap_err().contains("has no package"));
        assert!(check("package.name = 'a-b'").unwrap_err().contains("crate-type = [\"cdylib\"]"));
        assert_eq!(
            check("package.name = 'a-b'\nlib.crate-type = ['lib', 'cdylib']").unwrap(),
            "a-b"
        );
    }

    #[test]
    fn the_module_is_that_of_the_crate_itself() {
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml").canonicalize().unwrap();
        let messages = format!(
            "a macro's chatter\n{}\n{}\n{}\n",
            json!({"manifest_path": own, "filenames": ["own.wasm", "libown.rlib"]}),
            json!({"manifest_path": "/", "filenames": ["other.wasm"]}),
            json!({"reason": "build-finished", "success": true}),
        );
        assert_eq!(find_module(messages.as_bytes(), &own), Some("own.wasm".into()));
    }

    #[test]
    fn a_module_is_replaced_whole_or_not_at_all() {
        let dir = tempfile::tempdir().unwrap();
        let (built, out) = (dir.path().join("built"), dir.path().join("out"));
        fs::write(&out, "old").unwrap();
        assert!(install(&built, &out).is_err());
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);

        let opened_before = File::open(&out).unwrap();
        fs::write(&built, "new").unwrap();
        install(&built, &out).unwrap();
        assert_eq!(io::read_to_string(opened_before).unwrap(), "old");
        assert_eq!(fs::read_to_string(&out).unwrap(), "new");
    }
}
