//! SCRAM (RFC 5802): the client names its user, is challenged, and proves that it has the password.
//!
//! ```text
//! n,[a=NAME],n=NAME,r=NONCE[,EXTENSION]...     ──▶
//!                                              ◀──  r=NONCES,s=SALT,i=ITERATIONS
//! c=HEADER,r=NONCES[,EXTENSION]...,p=PROOF     ──▶
//!                                              ◀──  v=SIGNATURE
//! ```

use super::directory::Entry;
use super::{Cause, Credential, Directory, Hash, Mechanism, Refusal, Secret};

/// Parts of it are kept several times over, for a stranger. The longest name fits twice.
const FIRST_MESSAGE_BYTES_MAX: usize = 2 << 10;

/// An exchange that waits for the client's proof.
pub(crate) struct Challenge {
    user: String,
    entry: Entry,
    header: String,
    client_nonce: String,
    nonces: String,
    /// What both sides have said so far, which the proof signs.
    transcript: String,
}

impl Challenge {
    /// Takes the client's first message, and gives the reply. `nonce` must be fresh.
    pub fn new(
        hash: Hash,
        message: &[u8],
        directory: &Directory,
        nonce: &Secret,
    ) -> Result<(Self, String), Refusal> {
        let message = str::from_utf8(message).ok().filter(|it| it.len() <= FIRST_MESSAGE_BYTES_MAX);
        let message = message.ok_or(Cause::Malformed)?;
        let [binding, identity, bare] = Vec::from_iter(message.splitn(3, ','))[..] else {
            return Err(Cause::Malformed.into());
        };
        let mut attributes = bare.split(',');
        let mut next = |name| attributes.next()?.strip_prefix(name).filter(|it| !it.is_empty());
        let user = next("n=").and_then(unescape).ok_or(Cause::Malformed)?;
        let client_nonce = next("r=").ok_or_else(|| Cause::Malformed.of(&user))?;
        let is_own =
            identity.strip_prefix("a=").and_then(unescape).is_some_and(|named| named == user);
        let fault = match binding {
            _ if binding.starts_with("p=") => Some(Cause::ChannelBinding),
            // With `y` a client says that it could have bound the channel, had we offered to.
            _ if binding != "n" && binding != "y" => Some(Cause::Malformed),
            _ if !identity.is_empty() && !is_own => Some(Cause::OtherIdentity),
            _ => attributes.any(|it| it == "tokenauth=true").then_some(Cause::Token),
        };
        if let Some(fault) = fault {
            return Err(fault.of(&user));
        }

        let entry = directory.look_up(&user, Mechanism::Scram(hash));
        let Credential { salt, iterations, .. } = &entry.credential;
        let nonces = format!("{client_nonce}{}", nonce.base64());
        let reply = format!("r={nonces},s={},i={iterations}", salt.base64());
        let (header, transcript) = (format!("{binding},{identity},"), format!("{bare},{reply}"));
        let client_nonce = client_nonce.to_owned();
        Ok((Self { user, entry, header, client_nonce, nonces, transcript }, reply))
    }

    /// Takes the client's last message, and gives the user's name and the reply.
    pub fn check(self, message: &[u8]) -> Result<(String, String), Refusal> {
        let (signed, proof) = self.read(message).ok_or_else(|| Cause::Malformed.of(&self.user))?;
        let Credential { hash, stored_key, server_key, .. } = &self.entry.credential;
        let transcript = format!("{},{signed}", self.transcript);
        let signature = hash.sign(stored_key, &transcript);
        let client_key = Secret(proof.0.iter().zip(&signature.0).map(|(a, b)| a ^ b).collect());
        self.entry.admit(&hash.digest(&client_key)).map_err(|cause| cause.of(&self.user))?;
        let reply = format!("v={}", hash.sign(server_key, &transcript).base64());
        Ok((self.user, reply))
    }

    /// The message up to its proof, and the proof.
    fn read<'a>(&self, message: &'a [u8]) -> Option<(&'a str, Secret)> {
        let (signed, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let proof = Secret::from_base64(proof)?;
        let mut attributes = signed.split(',');
        let Secret(header) = Secret::from_base64(attributes.next()?.strip_prefix("c=")?)?;
        let nonces = attributes.next()?.strip_prefix("r=")?;
        // Kafka does not look at the header, and some clients always send the shortest.
        let has_header = header == self.header.as_bytes() || header == b"n,,";
        // Older librdkafka puts its own nonce in front once more.
        let has_nonces =
            [Some(nonces), nonces.strip_prefix(&self.client_nonce)].contains(&Some(&self.nonces));
        (has_header && has_nonces && proof.0.len() == self.entry.credential.hash.bytes())
            .then_some((signed, proof))
    }
}

/// In a name, `=2C` stands for a comma and `=3D` for an equals sign.
fn unescape(name: &str) -> Option<String> {
    let mut pieces = name.split('=');
    let mut plain = pieces.next()?.to_owned();
    for piece in pieces {
        match piece.split_at_checked(2)? {
            ("2C", rest) => plain.extend([",", rest]),
            ("3D", rest) => plain.extend(["=", rest]),
            _ => return None,
        }
    }
    Some(plain)
}
