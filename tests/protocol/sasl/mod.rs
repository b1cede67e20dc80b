//! Logging in, and the users who can.

mod logins;
mod settings;
mod users;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::*;
use sha2::{Digest, Sha256};

use crate::harness::*;

const SCRAM: &str = "SCRAM-SHA-256";
const SALT: &[u8] = b"a-pinch-of-salt";

/// Its one listener asks for a login, and has the user `admin` with the password `secret`.
fn guarded(setup: Setup) -> Setup {
    setup
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.users", "admin:secret")
        .set("connection.failed.authentication.delay.ms", 0)
}

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

fn message(message: &str) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(Bytes::from(message.to_owned()))
}

fn plain(client: &mut Client, user: &str, password: &str) -> SaslAuthenticateResponse {
    assert_eq!(error(client.call(1, &handshake("PLAIN")).error_code), None);
    client.call(2, &message(&format!("\0{user}\0{password}")))
}

fn is_let_in(broker: &Broker, user: &str, password: &str) -> bool {
    plain(&mut broker.client(), user, password).error_code == 0
}

fn logged_in(mut client: Client, user: &str, password: &str) -> Client {
    assert_eq!(error(plain(&mut client, user, password).error_code), None);
    client
}

fn admin(broker: &Broker) -> Client {
    logged_in(broker.client(), "admin", "secret")
}

/// The broker's reply to SCRAM's first message.
fn challenge(client: &mut Client, user: &str) -> String {
    assert_eq!(error(client.call(1, &handshake(SCRAM)).error_code), None);
    let reply = client.call(1, &message(&format!("n,,n={user},r=mine"))).auth_bytes;
    String::from_utf8(reply.into()).unwrap()
}

fn salted(password: &str, salt: &[u8], iterations: u32) -> [u8; 32] {
    pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), salt, iterations)
}

fn sign(key: &[u8], message: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key)
        .unwrap()
        .chain_update(message)
        .finalize()
        .into_bytes()
        .to_vec()
}

/// The client's last message, and the reply that it must get.
fn proof(user: &str, password: &str, challenge: &str) -> (String, String) {
    let [nonces, salt, iterations] = Vec::from_iter(challenge.split(','))[..] else { panic!() };
    let salt = STANDARD.decode(&salt[2..]).unwrap();
    let salted = salted(password, &salt, iterations[2..].parse().unwrap());
    let transcript = format!("n={user},r=mine,{challenge},c=biws,{nonces}");
    let key = sign(&salted, "Client Key");
    let signature = sign(&Sha256::digest(&key), &transcript);
    let proof = STANDARD.encode(Vec::from_iter(key.iter().zip(signature).map(|(a, b)| a ^ b)));
    let reply = STANDARD.encode(sign(&sign(&salted, "Server Key"), &transcript));
    (format!("c=biws,{nonces},p={proof}"), format!("v={reply}"))
}

fn scram(client: &mut Client, user: &str, password: &str) -> SaslAuthenticateResponse {
    let (last, expected) = proof(user, password, &challenge(client, user));
    let response = client.call(1, &message(&last));
    assert_eq!(response.auth_bytes, if response.error_code == 0 { &*expected } else { "" });
    response
}

/// Of SCRAM-SHA-256. It is valid, but no password fits it.
fn upsertion(user: &str) -> ScramCredentialUpsertion {
    let upsertion = ScramCredentialUpsertion::default().with_name(text(user)).with_mechanism(1);
    upsertion.with_iterations(4096).with_salt(SALT.into()).with_salted_password(vec![1; 32].into())
}

fn deletion(user: &str) -> ScramCredentialDeletion {
    ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(1)
}

fn alter(
    client: &mut Client,
    deletions: &[ScramCredentialDeletion],
    upsertions: &[ScramCredentialUpsertion],
) -> Vec<Option<ResponseError>> {
    let request = AlterUserScramCredentialsRequest::default()
        .with_deletions(deletions.into())
        .with_upsertions(upsertions.into());
    client.call(0, &request).results.iter().map(|it| error(it.error_code)).collect()
}

fn add_user(admin: &mut Client, user: &str, password: &str) {
    let salted = salted(password, SALT, 4096).to_vec();
    assert_eq!(alter(admin, &[], &[upsertion(user).with_salted_password(salted.into())]), [None]);
}

/// Whether the connection is still served.
fn is_served(client: &mut Client) -> bool {
    client.try_send(9, &metadata_request(&[])).and_then(|it| client.try_receive(it)).is_ok()
}
