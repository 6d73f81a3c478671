//! The sloth command and its plot file format.
