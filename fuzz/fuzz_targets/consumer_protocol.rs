#![no_main]
ottla_fuzz::target!(CONSUMER_PROTOCOL);
