//! OpenCL loaded at run time: errors, devices and owning handles.
