//! Finds certificates and keys in PEM text. No message quotes any of it.
//!
//! The reader of rustls wants lines, and a value in `server.properties` or in a variable has
//! usually lost them.

use std::fs::File;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Pem;

/// Several times the bundle of all public authorities.
const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum Store {
    Keys,
    Trust,
}

pub(super) fn read(source: &Pem, store: Store) -> Result<String, String> {
    let path = match source {
        Pem::Inline { text, .. } => return Ok(text.replace("\\n", "\n")),
        Pem::File(path) => path,
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            format!("cannot read {source}: {error}; check its path and permissions")
        })?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(format!("{source} is larger than 1 MiB; name a PEM file"));
    }
    match conversion(&bytes, store, &format!("'{}'", source.to_string().replace('\'', r"'\''"))) {
        Some((format, command)) => {
            Err(format!("{source} is {format}, and only PEM is read; convert it with `{command}`"))
        }
        None => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

/// What a binary file is, and the command that makes PEM of it.
fn conversion(bytes: &[u8], store: Store, file: &str) -> Option<(&'static str, String)> {
    let to_pem = |file| match store {
        Store::Keys => format!("openssl pkcs12 -in {file} -nodes -out keystore.pem"),
        Store::Trust => format!("keytool -list -rfc -keystore {file} > truststore.pem"),
    };
    Some(match (bytes, store) {
        ([0xfe, 0xed, 0xfe, 0xed, ..], Store::Trust) => ("a JKS store", to_pem(file)),
        ([0xfe, 0xed, 0xfe, 0xed, ..], Store::Keys) => {
            let first =
                format!("keytool -importkeystore -srckeystore {file} -destkeystore converted.p12");
            ("a JKS store", format!("{first} && {}", to_pem("converted.p12")))
        }
        // A sequence of any length that begins with the version, 3.
        (
            [0x30, 0x80, 2, 1, 3, ..]
            | [0x30, 0x82, _, _, 2, 1, 3, ..]
            | [0x30, 0x83, _, _, _, 2, 1, 3, ..],
            _,
        ) => ("a PKCS12 store", to_pem(file)),
        ([0x30, 0x82, _, _, 0x30, ..], _) => (
            "a certificate in DER",
            format!("openssl x509 -inform DER -in {file} -out certificate.pem"),
        ),
        _ => return None,
    })
}

/// At least one.
pub(super) fn certificates(
    text: &str,
    source: &Pem,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = sections(text).filter(|(label, _)| *label == "CERTIFICATE");
    let found = found.map(|(_, body)| decode(body, source).map(CertificateDer::from));
    let found = found.collect::<Result<Vec<_>, _>>()?;
    if found.is_empty() {
        return Err(format!(
            "{source} has no certificate; it needs a part that begins with -----BEGIN CERTIFICATE-----"
        ));
    }
    Ok(found)
}

pub(super) fn key(text: &str, source: &Pem) -> Result<PrivateKeyDer<'static>, String> {
    let Some((label, body)) = sections(text).find(|(label, _)| label.ends_with("PRIVATE KEY"))
    else {
        return Err(format!(
            "{source} has no private key; add it, or name its file in ssl.key.location"
        ));
    };
    if label.starts_with("ENCRYPTED") || body.is_some_and(|it| it.contains("Proc-Type:")) {
        let file = if let Pem::File(_) = source { format!("'{source}'") } else { "FILE".into() };
        return Err(format!(
            "the key in {source} is encrypted; decrypt it with `openssl pkey -in {file} -out key.pem`, \
             and name that file in ssl.key.location"
        ));
    }
    let der = decode(body, source)?;
    Ok(match label {
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
        _ => PrivateKeyDer::Pkcs8(der.into()),
    })
}

/// Each label with its body, which is `None` if it is cut short.
fn sections(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split("-----BEGIN ").skip(1).map(|section| {
        let (label, rest) = section.split_once("-----").unwrap_or((section, ""));
        (label, rest.split_once("-----END ").map(|(body, _)| body))
    })
}

fn decode(body: Option<&str>, source: &Pem) -> Result<Vec<u8>, String> {
    let decoded =
        body.and_then(|it| STANDARD.decode(String::from_iter(it.split_whitespace())).ok());
    decoded
        .ok_or_else(|| format!("the PEM text in {source} is damaged or cut short; copy it again"))
}
