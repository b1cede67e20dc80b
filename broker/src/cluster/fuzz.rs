//! `volume.json` and `cluster.json`.

use std::path::Path;

use super::identity::{Identity, write_json};
use super::places;
use super::witness::Testimony;
use crate::catalog::{Contents, Fork, Member, Record, Standing};
use crate::config::{Settings, Sources};
use crate::disk::fuzz::disk_with;
use crate::disk::{Home, Stamp, State};
use crate::fuzz::Target;

/// Either file.
pub static IDENTITY: Target = Target::new(samples, check);

fn settings() -> Settings {
    Settings::new(Sources::default()).unwrap()
}

fn samples() -> Vec<Vec<u8>> {
    let (settings, stamp) = (settings(), Stamp { term: 1, index: 2 });
    let mut place = places::of(&settings.volumes[0], &settings);
    (place.listen, place.advertise) = (Some("[::1]:9092".into()), Some("kafka".into()));
    let mut catalog = Contents::default();
    catalog.apply(Record::Member(Member {
        id: 1,
        place,
        standing: Standing::Online,
        left_at: stamp,
    }));
    catalog.apply(Record::Forked(Fork { id: 3, at: stamp }));
    let testimony = serde_json::to_vec(&Testimony::of(&catalog, stamp)).unwrap();
    vec![serde_json::to_vec(&Identity::new("cluster", 1)).unwrap(), testimony]
}

fn check(input: &[u8]) -> Option<()> {
    let disk = &*disk_with(&[("/volume.json", input), ("/cluster.json", input)]);
    let (dir, home) = (Path::new("/"), Home::new(1, Path::new("/")));
    let identity = Identity::read(disk, &home).ok().map(|identity| {
        identity.write(disk, &home).unwrap();
        assert!(Identity::read(disk, &home).unwrap() == identity);
    });
    let testimony = Testimony::read(disk, dir).ok().flatten().map(|testimony| {
        write_json(disk, &dir.join("cluster.json"), &testimony).unwrap();
        assert_eq!(Testimony::read(disk, dir).unwrap().unwrap().volumes, testimony.volumes);
        let all = settings();
        let volumes = testimony.volumes.iter().map(|(&id, it)| places::settings(id, it, &all));
        assert!(volumes.flatten().all(|volume| volume.id >= 0 && !volume.rack.is_empty()));
    });
    identity.or(testimony)
}
