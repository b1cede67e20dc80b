#![no_main]
ottla_fuzz::target!(POLICY_SETTINGS);
