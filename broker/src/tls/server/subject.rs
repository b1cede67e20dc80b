//! A certificate's subject in the form of RFC 2253, with the choices that Java makes in it. ACLs
//! that were written for Kafka name their users in exactly this way.

use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::{self, Any, Decode, Encode, Tag, Tagged};

/// Any other attribute is written as its number, with its value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn of(certificate: &[u8]) -> der::Result<String> {
    let certificate = Certificate::from_der(certificate)?;
    let mut parts = Vec::new();
    for part in certificate.tbs_certificate().subject().iter_rdn() {
        parts.push(part.iter().map(attribute).collect::<der::Result<Vec<_>>>()?.join("+"));
    }
    parts.reverse();
    Ok(parts.join(","))
}

fn attribute(AttributeTypeAndValue { oid, value }: &AttributeTypeAndValue) -> der::Result<String> {
    let number = oid.to_string();
    let keyword = KEYWORDS.iter().find(|it| it.0 == number).map(|it| it.1);
    if let Some((keyword, text)) = keyword.zip(text(value)) {
        return Ok(format!("{keyword}={}", escaped(text)));
    }
    let hex = String::from_iter(value.to_der()?.iter().map(|byte| format!("{byte:02x}")));
    Ok(format!("{}=#{hex}", keyword.unwrap_or(&number)))
}

/// Java takes every kind of string for UTF-8. Where that fails it puts in marks that make
/// different names the same, and those are left to the hexadecimal form here.
fn text(value: &Any) -> Option<&str> {
    use Tag::*;
    let is_string = matches!(
        value.tag(),
        Utf8String | PrintableString | TeletexString | Ia5String | GeneralString | BmpString
    );
    str::from_utf8(value.value()).ok().filter(|_| is_string)
}

fn escaped(text: &str) -> String {
    let blank = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(blank).len()..text.trim_end_matches(blank).len();
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        if character == '\0' {
            escaped.push_str("\\00");
            continue;
        }
        if ",=+<>#;\"\\".contains(character) || !inner.contains(&position) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
