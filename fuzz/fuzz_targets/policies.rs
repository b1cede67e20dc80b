#![no_main]
ottla_fuzz::target!(POLICIES);
