#![no_main]
ottla_fuzz::target!(CRUISE_REQUEST);
