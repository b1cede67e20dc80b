#![no_main]
ottla_fuzz::target!(SASL);
