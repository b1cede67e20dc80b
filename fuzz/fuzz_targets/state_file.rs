#![no_main]
ottla_fuzz::target!(STATE_FILE);
