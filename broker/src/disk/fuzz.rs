//! The framing of state files, and what the targets for their records share.
