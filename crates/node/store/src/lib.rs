//! The native engine's clients for S3, GCS, Azure, web folders and the Hugging Face Hub.
