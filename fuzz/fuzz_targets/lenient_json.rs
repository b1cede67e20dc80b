#![no_main]
ottla_fuzz::target!(LENIENT_JSON);
