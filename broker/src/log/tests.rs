//! A volume under power cuts, failed writes and damage.
