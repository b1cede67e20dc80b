//! What a user writes about listeners goes in, and each volume's addresses or a message come out.

use crate::config::tests::load;
use crate::config::{VolumeSettings, VolumeWishes};

const CONTAINER: &str = "[settings]
    listeners = 'inside://:29092, CONTROLLER://:9093, HOST://[::]:9092,'
    advertised.listeners = 'INSIDE://kafka:29092,HOST://localhost:19092,CONTROLLER://kafka:9093'
    listener.security.protocol.map = 'CONTROLLER:SSL,INSIDE:PLAINTEXT,host:plaintext'
    controller.listener.names = 'CONTROLLER'
";

/// `NAME LISTENED>ADVERTISED` for each listener.
fn brief(volume: &VolumeSettings) -> String {
    let addresses = volume.addresses.iter().map(|it| {
        let told = it.advertise.as_ref().map(|it| format!(">{}:{}", it.host, it.port.unwrap_or(0)));
        format!("{} {}{}", it.listener, it.listen, told.unwrap_or_default())
    });
    Vec::from_iter(addresses).join(", ")
}

fn volumes(flags: &[&'static str], file: &str) -> Vec<String> {
    load(flags, &[], file).unwrap().volumes.iter().map(brief).collect()
}

#[test]
fn each_volume_has_the_following_port_of_each_listener_for_clients() {
    let expected = [
        "INSIDE 0.0.0.0:29092>kafka:29092, HOST [::]:9092>localhost:19092",
        "INSIDE 0.0.0.0:29093>kafka:29093, HOST [::]:9093>localhost:19093",
    ];
    assert_eq!(volumes(&["--volumes=2"], CONTAINER), expected);
}

#[test]
fn listen_and_advertise_give_way_to_kafkas_settings_from_as_strong_a_source() {
    let file = &format!("listen = 'a:1'\nadvertise = 'b'\n{CONTAINER}");
    assert_eq!(volumes(&[], file), volumes(&[], CONTAINER));
    let moved = "INSIDE c:2>d:0, HOST [::]:9092>localhost:19092";
    assert_eq!(volumes(&["--listen=c:2", "--advertise=d"], file), [moved]);
    let both = ["--listen=c:2", "--advertise=d", "listeners=PLAINTEXT://e:3"];
    assert_eq!(volumes(&both, ""), ["PLAINTEXT e:3>d:0"]);
}

#[test]
fn advertised_listeners_alone_are_listened_for_at_the_host_of_listen() {
    let told = "advertised.listeners=PLAINTEXT://kafka:29092,OUT://:9092";
    let flags = [told, "listener.security.protocol.map=OUT:PLAINTEXT"];
    let expected = "PLAINTEXT 0.0.0.0:29092>kafka:29092, OUT 0.0.0.0:9092>:9092";
    assert_eq!(volumes(&flags, "listen = '0.0.0.0:9092'"), [expected]);
    let on_loopback = "PLAINTEXT 127.0.0.1:7>kafka:7";
    assert_eq!(volumes(&["advertised.listeners=PLAINTEXT://kafka:7"], ""), [on_loopback]);
}

#[test]
fn a_volume_has_addresses_of_its_own_for_any_listener() {
    let tables = "[[volume]]\nadvertise = 'HOST://one:1'\n[[volume]]\nlisten = 'two:2'";
    let settings = load(&[], &[], &format!("{CONTAINER}{tables}")).unwrap();
    let expected = [
        "INSIDE 0.0.0.0:29092>kafka:29092, HOST [::]:9092>one:1",
        "INSIDE two:2>kafka:0, HOST [::]:9093>one:2",
    ];
    assert_eq!(Vec::from_iter(settings.volumes.iter().map(brief)), expected);

    let add = |listen: &str| {
        let wishes =
            VolumeWishes { path: "/v".into(), listen: Some(listen.into()), ..Default::default() };
        settings.further_volume(4, &wishes).map(|it| brief(&it))
    };
    assert_eq!(add("host://:4").unwrap(), "INSIDE 0.0.0.0:29095>kafka:29095, HOST 0.0.0.0:4>one:0");
    assert!(add("GONE://:4").unwrap_err().contains("name one of INSIDE, HOST"));
    assert_eq!(settings.still_listened_for("GONE://:4,host://:5").unwrap(), "host://:5");
    assert_eq!(settings.still_listened_for("GONE://:4"), None);
}

#[test]
fn a_fault_is_named_with_its_remedy() {
    const SSL: &str = "listeners=SSL://:1";
    const KEYS: &str = "ssl.keystore.location=k.pem";
    const MAP: &str = "listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT";
    let cases: &[(&[&str], &str)] = &[
        (&["listeners=kafka:9092"], "write NAME://HOST:PORT"),
        (&["listeners=PLAINTEXT://kafka"], "write HOST:PORT"),
        (&["listeners=A://:1"], "add A:PLAINTEXT"),
        (&["listeners=A://:1,a://:2", MAP], "two listeners are named A"),
        (
            &["listeners=A://:1,B://localhost:1", MAP],
            "listeners A and B of volume 1 both have port 1",
        ),
        (
            &["listeners=A://:1,B://:3", MAP, "--volumes=3"],
            "B of volume 1 and listener A of volume 3",
        ),
        (&["listeners=A://:1", "controller.listener.names=a"], "there are 0 listeners"),
        (&["listener.security.protocol.map=A:TLS"], "is not NAME:PROTOCOL"),
        (&["listener.security.protocol.map=A:SSL,A:PLAINTEXT"], "two protocols"),
        (&["advertised.listeners=PLAINTEXT://0.0.0.0:1"], "clients cannot connect to"),
        (&["listeners=A://:1", "advertised.listeners=B://h:1", MAP], "there is no listener B"),
        (&[SSL, KEYS, "listener.name.sls.ssl.client.auth=required"], "there is no listener SLS"),
        (&["listener.name.http.ssl.client.auth=required"], "there is no listener HTTP"),
        (&[SSL], "listener SSL uses TLS, but has no certificate"),
        (&["http.tls=true"], "the HTTP port uses TLS, but has no certificate"),
        (&[SSL, KEYS, "ssl.client.auth=requested"], "ssl.truststore.location"),
        (&[SSL, KEYS, "ssl.keystore.certificate.chain=x"], "are both set"),
        (&[SSL, KEYS, "ssl.enabled.protocols=TLSv1.1"], "add TLSv1.3"),
        (&[SSL, KEYS, "ssl.key.location=-----BEGIN hunter2"], "give PEM text in ssl.keystore.key"),
    ];
    for (flags, expected) in cases {
        let error = load(flags, &[], "").unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{flags:?}: {error}");
    }
}

#[test]
fn only_a_listener_that_lets_in_anybody_from_the_network_gets_a_warning() {
    let warns = |listeners, client_auth| {
        let keys = ["ssl.keystore.location=k.pem", "ssl.truststore.location=t.pem"];
        !load(&[listeners, client_auth, keys[0], keys[1]], &[], "")
            .unwrap()
            .listener_warnings()
            .is_empty()
    };
    assert!(warns("listeners=PLAINTEXT://:1", "ssl.client.auth=required"));
    assert!(warns("listeners=SSL://kafka:1", "ssl.client.auth=requested"));
    assert!(!warns("listeners=SSL://[::]:1", "ssl.client.auth=required"));
    assert!(!warns("listeners=PLAINTEXT://localhost:1,SSL://[::1]:2", "ssl.client.auth=none"));
}

#[test]
fn a_restore_is_told_the_settings_of_single_listeners_but_for_secrets() {
    let flags =
        ["listener.name.ssl.ssl.client.auth=required", "listener.name.ssl.ssl.keystore.key=k"];
    let file = "[settings]
        listeners = 'SSL://:1'
        ssl.keystore.location = 'k.pem'
        ssl.truststore.location = 't.pem'
        listener.name.ssl.ssl.client.auth = 'none'";
    let openly = load(&flags, &[], file).unwrap().given_openly();
    assert_eq!(openly["listener.name.ssl.ssl.client.auth"], "required");
    assert_eq!(openly.len(), 4);
}
