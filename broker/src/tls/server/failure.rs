//! Says why a handshake failed, in words that an operator can act on.

use std::io::{self, ErrorKind};

use rustls::{AlertDescription as Alert, CertificateError as Fault, Error};

pub(super) fn explain(error: io::Error) -> io::Error {
    let cause = match error.get_ref().and_then(|it| it.downcast_ref()) {
        Some(cause) => cause_of(cause),
        None => "the client hung up, as some do that do not trust the broker's certificate".into(),
    };
    io::Error::new(ErrorKind::InvalidData, format!("{cause} ({error})"))
}

fn cause_of(error: &Error) -> String {
    match error {
        Error::NoCertificatesPresented => {
            "the client showed no certificate, and ssl.client.auth requires one from an authority in the truststore".into()
        }
        Error::InvalidCertificate(fault) => format!("the client's certificate {}", fault_of(fault)),
        Error::AlertReceived(Alert::CertificateExpired) => "the client finds the broker's certificate expired".into(),
        Error::AlertReceived(
            Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown | Alert::UnsupportedCertificate,
        ) => "the client refused the broker's certificate: it must trust its authority, and \
              connect by a name that it lists"
            .into(),
        Error::PeerIncompatible(_) => {
            "the client shares no version or cipher with ssl.enabled.protocols and ssl.cipher.suites".into()
        }
        _ => "the handshake broke off".into(),
    }
}

fn fault_of(fault: &Fault) -> &'static str {
    // The verifier's own errors have no type here.
    let is = |name| matches!(fault, Fault::Other(other) if format!("{other:?}").contains(name));
    match fault {
        Fault::Expired | Fault::ExpiredContext { .. } => "has expired",
        Fault::NotValidYet | Fault::NotValidYetContext { .. } => "is not valid yet",
        Fault::UnknownIssuer | Fault::BadSignature => "is not from an authority in the truststore",
        Fault::InvalidPurpose | Fault::InvalidPurposeContext { .. } => {
            "is not meant for clients: issue it with extendedKeyUsage=clientAuth"
        }
        _ if is("UnsupportedCertVersion") => {
            "is of X.509 version 1: issue it with an extension, such as extendedKeyUsage=clientAuth"
        }
        _ if is("CaUsedAsEndEntity") => {
            "is an authority's: issue it with basicConstraints=CA:FALSE"
        }
        _ => "is not acceptable",
    }
}
