#![no_main]
ottla_fuzz::target!(DECISION_LOG);
