//! What a stranger says to log in: nothing gets in but the password, or the one recorded proof.

use std::sync::LazyLock;

use super::{Challenge, Claim, Credential, Directory, Hash, Secret, Users};
use crate::fuzz::{Target, join, parts, within};

/// PLAIN's message, or SCRAM's two.
pub static SASL: Target = Target::new(samples, check);

/// The example of RFC 7677, in which `user` has the password `pencil`.
pub(super) const FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
pub(super) const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

/// One iteration, so that PLAIN is quick.
static USERS: LazyLock<Users> = LazyLock::new(|| {
    let (mut users, salt) = (Users::default(), Secret::from_base64(SALT).unwrap_or_default());
    users.set("user".into(), vec![Credential::of(Hash::Sha256, 1, salt, &Secret::new("pencil"))]);
    users
});

/// A client's last message, given all that it signs.
pub(super) fn prove(password: &str, hash: Hash, first: &str, reply: &str, last: &str) -> String {
    let field = |name| reply.split(',').find_map(|it| it.strip_prefix(name)).unwrap();
    let (salt, iterations) = (Secret::from_base64(field("s=")).unwrap(), field("i="));
    let salted =
        hash.stretch(&Secret::new(password), &salt.0, iterations.parse().unwrap(), hash.bytes());
    let (key, bare) = (hash.sign(&salted, "Client Key"), first.splitn(3, ',').nth(2).unwrap());
    let signature = hash.sign(&hash.digest(&key), &format!("{bare},{reply},{last}"));
    let proof = Secret(key.0.iter().zip(&signature.0).map(|(a, b)| a ^ b).collect());
    format!("{last},p={}", proof.base64())
}

fn last() -> String {
    let nonces = "r=rOprNGfwEbeRWgbNEkqObm9uY2U=";
    let reply = format!("{nonces},s={SALT},i=1");
    prove("pencil", Hash::Sha256, FIRST, &reply, &format!("c=biws,{nonces}"))
}

fn samples() -> Vec<Vec<u8>> {
    let scram = [FIRST, "y,a=user,n=user,r=rOprNGfwEbeRWgbNEkqO"];
    let plain = ["\0user\0pencil", "user\0user\0pencil"];
    scram.map(|first| join(&[first, &last()])).into_iter().chain(plain.map(Vec::from)).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let directory = Directory { sources: &[&USERS], salt_key: &Secret::new("key") };
    let messages = Vec::from_iter(parts(input).take(3));
    let (user, is_genuine) = within(4096 + 32 * input.len(), || match messages[..] {
        [message] => {
            let user = Claim::read(message, &directory).ok()?.check().ok();
            Some((user, message.ends_with(b"\0user\0pencil")))
        }
        [first, message] => {
            let nonce = Secret::new("nonce");
            let (challenge, _) = Challenge::new(Hash::Sha256, first, &directory, &nonce).ok()?;
            let is_genuine =
                first.ends_with(&FIRST.as_bytes()[2..]) && message == last().as_bytes();
            Some((challenge.check(message).ok().map(|(user, _)| user), is_genuine))
        }
        _ => None,
    })?;
    assert!(user.is_none_or(|user| user == "user" && is_genuine));
    Some(())
}

/// For the samples of the stored formats.
pub(crate) fn sample_credentials() -> Vec<Credential> {
    let (salt, salted_password) = (Secret::new("salt"), Secret::new("salted"));
    Hash::ALL.map(|hash| Credential::of_salted(hash, 4096, salt.clone(), &salted_password)).into()
}
