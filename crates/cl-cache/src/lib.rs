//! A safe on-disk cache of OpenCL program binaries.
