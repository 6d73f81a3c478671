//! Sloth-256-189 encoding across every GPU and the CPU, with every piece checked.
