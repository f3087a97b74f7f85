//! The program that mounts a Dataset with rclone inside a FUSE pod.
