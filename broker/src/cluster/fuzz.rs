//! `volume.json` and `cluster.json`.
