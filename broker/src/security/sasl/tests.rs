//! The exchanges, message by message. Real clients check them from the other side.

use std::collections::BTreeSet;

use super::fuzz::{FIRST, SALT, prove};
use super::*;

/// Few iterations keep the tests quick.
fn users(entries: &[(&str, Hash, &str)]) -> Users {
    let mut users = Users::default();
    for &(name, hash, password) in entries {
        let mut credentials = users.get(name).unwrap_or_default().to_vec();
        credentials.push(Credential::of(hash, 2, Secret::new("salt"), &Secret::new(password)));
        users.set(name.into(), credentials);
    }
    users
}

fn challenge(users: &Users, hash: Hash, first: &str) -> Result<(Challenge, String), Refusal> {
    let directory = Directory { sources: &[users], salt_key: &Secret::new("key") };
    Challenge::new(hash, first.as_bytes(), &directory, &Secret::new("our"))
}

/// The server's nonce is `b3Vy`.
fn scram(users: &Users, password: &str, first: &str, last: &str) -> Result<String, Cause> {
    let (challenge, reply) = challenge(users, Hash::Sha512, first).map_err(|it| it.cause)?;
    let last = prove(password, Hash::Sha512, first, &reply, last);
    challenge.check(last.as_bytes()).map(|(user, _)| user).map_err(|it| it.cause)
}

fn plain(sources: &[&Users], message: &str) -> Result<String, Cause> {
    let directory = Directory { sources, salt_key: &Secret::new("key") };
    Claim::read(message.as_bytes(), &directory).and_then(Claim::check).map_err(|it| it.cause)
}

#[test]
fn the_keys_are_those_of_rfc_7677() {
    let salt = Secret::from_base64(SALT).unwrap();
    let credential = Credential::of(Hash::Sha256, 4096, salt, &Secret::new("pencil"));
    let nonces = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let transcript = format!("{},{nonces},s={SALT},i=4096,c=biws,{nonces}", &FIRST[3..]);
    let signature = Hash::Sha256.sign(&credential.server_key, &transcript);
    assert_eq!(signature.base64(), "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert!(credential.is_sound());
}

#[test]
fn scram_takes_what_clients_send() {
    let users = users(&[("al", Hash::Sha512, "pä ß"), ("a,=é", Hash::Sha512, "pä ß")]);
    for (first, last, user) in [
        ("n,,n=al,r=my", "c=biws,r=myb3Vy", "al"),
        ("n,,n=al,r=my", "c=biws,r=mymyb3Vy", "al"),
        ("y,,n=al,r=my", "c=eSws,r=myb3Vy", "al"),
        ("n,a=al,n=al,r=my", "c=bixhPWFsLA==,r=myb3Vy", "al"),
        ("n,a=al,n=al,r=my", "c=biws,r=myb3Vy", "al"),
        ("n,,n=al,r=my,tokenauth=false,x=y", "c=biws,r=myb3Vy,z=1", "al"),
        ("n,,n=a=2C=3Dé,r=my", "c=biws,r=myb3Vy", "a,=é"),
    ] {
        assert_eq!(scram(&users, "pä ß", first, last).as_deref(), Ok(user), "{first} {last}");
    }
}

#[test]
fn scram_refuses_each_fault_by_its_cause() {
    let users = users(&[("al", Hash::Sha512, "pw"), ("bo", Hash::Sha256, "pw")]);
    let (first, last) = ("n,,n=al,r=my", "c=biws,r=myb3Vy");
    assert_eq!(scram(&users, "Pw", first, last), Err(Cause::WrongPassword));
    for (first, last, cause) in [
        ("n,,n=cy,r=my", last, Cause::UnknownUser),
        ("n,,n=bo,r=my", last, Cause::NoCredential),
        ("n,a=bo,n=al,r=my", last, Cause::OtherIdentity),
        ("p=tls-unique,,n=al,r=my", last, Cause::ChannelBinding),
        ("n,,n=al,r=my,tokenauth=true", last, Cause::Token),
        ("n,,m=must,n=al,r=my", last, Cause::Malformed),
        ("n,,n=a=2cl,r=my", last, Cause::Malformed),
        ("n,,n=al=,r=my", last, Cause::Malformed),
        ("n,,n=,r=my", last, Cause::Malformed),
        ("n,,n=al,r=", last, Cause::Malformed),
        ("x,,n=al,r=my", last, Cause::Malformed),
        (first, "c=biws,r=my", Cause::Malformed),
        (first, "c=biws,r=othermyb3Vy", Cause::Malformed),
        (first, "c=eSws,r=myb3Vy", Cause::Malformed),
    ] {
        assert_eq!(scram(&users, "pw", first, last), Err(cause), "{first} {last}");
    }
    let (challenge, _) = challenge(&users, Hash::Sha512, first).unwrap();
    assert_eq!(challenge.check(b"c=biws,r=myb3Vy,p="), Err(Cause::Malformed.of("al")));
}

#[test]
fn plain_is_checked_against_the_strongest_credential_of_the_first_source() {
    let given = users(&[("al", Hash::Sha256, "given")]);
    let stored = users(&[
        ("al", Hash::Sha512, "stored"),
        ("bo", Hash::Sha256, "weak"),
        ("bo", Hash::Sha512, "ströng"),
    ]);
    for (message, outcome) in [
        ("\0al\0given", Ok("al")),
        ("al\0al\0given", Ok("al")),
        ("\0bo\0ströng", Ok("bo")),
        ("\0al\0stored", Err(Cause::WrongPassword)),
        ("\0bo\0weak", Err(Cause::WrongPassword)),
        ("\0cy\0given", Err(Cause::UnknownUser)),
        ("bo\0al\0given", Err(Cause::OtherIdentity)),
        ("\0al\0", Err(Cause::Malformed)),
        ("\0\0given", Err(Cause::Malformed)),
        ("al\0given", Err(Cause::Malformed)),
        ("\0al\0given\0", Err(Cause::Malformed)),
    ] {
        assert_eq!(plain(&[&given, &stored], message), outcome.map(String::from), "{message:?}");
    }
}

#[test]
fn a_name_without_a_credential_is_challenged_like_one_of_the_users() {
    let mut users = Users::default();
    for (name, salt, iterations) in
        [("java", &b"1q2w3e4r5t6y7u8i9o0p1a2s3d"[..], 8192), ("c", &[0xc8; 64][..], 5000)]
    {
        let credential =
            Credential::of_salted(Hash::Sha256, iterations, Secret::new(salt), &Secret::new(name));
        users.set(name.into(), vec![credential]);
    }
    let (mut salts, mut models) = (BTreeSet::new(), BTreeSet::new());
    for number in 0..100 {
        let ask = || challenge(&users, Hash::Sha256, &format!("n,,n={number},r=my")).unwrap().1;
        let reply = ask();
        assert_eq!(reply, ask());
        let (salt, iterations) = reply.split_once(",s=").unwrap().1.split_once(",i=").unwrap();
        let Secret(salt) = Secret::from_base64(salt).unwrap();
        match (iterations, &salt[..]) {
            ("5000", _) => assert_eq!(salt.len(), 64),
            ("8192", [first, ..]) => {
                assert!(salt.iter().all(|it| it.is_ascii_digit() || it.is_ascii_lowercase()));
                assert!((23..=25).contains(&salt.len()) || (salt.len(), *first) == (26, b'1'));
            }
            _ => panic!("{reply}"),
        }
        models.insert(iterations.to_owned());
        salts.insert(salt);
    }
    assert_eq!((salts.len(), models.len()), (100, 2));
}

#[test]
fn no_debug_form_has_a_key() {
    let shown = format!("{:?}", users(&[("al", Hash::Sha256, "pw")]).get("al").unwrap()[0]);
    let keys = "salt: [hidden], stored_key: [hidden], server_key: [hidden]";
    assert_eq!(shown, format!("Credential {{ hash: Sha256, iterations: 2, {keys} }}"));
}
