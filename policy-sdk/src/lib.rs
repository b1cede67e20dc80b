//! Write policies for Ottla.
