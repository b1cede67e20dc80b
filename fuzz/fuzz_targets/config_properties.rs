#![no_main]
ottla_fuzz::target!(CONFIG_PROPERTIES);
