//! Ethash hashing, verification and nonce search on OpenCL devices.
