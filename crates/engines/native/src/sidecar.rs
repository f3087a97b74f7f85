//! The FUSE container as a sidecar.

use forebay_fs_api::program::PROGRAM;
use k8s_openapi::api::core::v1::Container;

/// Has it mount by itself, and listen on no port. The container of a user's profile stays as it is.
pub(crate) fn adapt(fuse: &mut Container, mount_path: &str, _has_node_cache: bool) {
    let Some(command) = fuse.command.as_mut().filter(|command| command.first().is_some_and(|word| word == PROGRAM))
    else {
        return;
    };
    for index in 1..command.len() {
        let (flag, value) = match command[index - 1].as_str() {
            "--plugin-dir" => ("--mount-point", mount_path),
            "--listen" => ("--listen", "0"),
            _ => continue,
        };
        command[index - 1] = flag.into();
        command[index] = value.into();
    }
    fuse.liveness_probe.take_if(|probe| probe.exec.is_none());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(command: &str) -> String {
        let mut fuse =
            Container { command: Some(command.split(' ').map(String::from).collect()), ..Container::default() };
        adapt(&mut fuse, "/mnt/fuse", false);
        fuse.command.unwrap().join(" ")
    }

    #[test]
    fn only_the_native_engines_flags_change() {
        assert_eq!(
            adapted("forebay-fs serve --config c --plugin-dir /run --listen :9567"),
            "forebay-fs serve --config c --mount-point /mnt/fuse --listen 0"
        );
        assert_eq!(adapted("other --listen :1"), "other --listen :1");
    }
}
