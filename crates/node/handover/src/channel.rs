//! A Unix socket that carries JSON messages of a bounded size, each with up to two descriptors.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags, chmodat, unlinkat};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::SOCKET;

/// The first byte of each message. A new kind of message needs no new version, since an unknown one is refused.
const VERSION: u8 = 1;
const MAX_MESSAGE: usize = 8 << 10;
const MAX_DESCRIPTORS: usize = 2;
const BACKLOG: i32 = 16;

/// One end of a connection.
#[derive(Debug)]
pub struct Channel(OwnedFd);

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket)
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0
    }
}

impl Channel {
    /// Two ends that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (first, second) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(first), Self(second)))
    }

    /// Connects to the [`Listener`] in `dir`. The timeout holds for this and for each later call.
    pub fn connect(dir: &Path, timeout: Option<Duration>) -> io::Result<Self> {
        let socket = new_socket()?;
        set_socket_timeout(&socket, Timeout::Send, timeout)?;
        set_socket_timeout(&socket, Timeout::Recv, timeout)?;
        let dir = rustix::fs::open(dir, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        net::connect(&socket, &address(&dir)?)?;
        Ok(Self(socket))
    }

    /// Sends one message. It fails instead of waiting for a peer that has stopped reading.
    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_bytes(&[&[VERSION], serde_json::to_vec(message)?.as_slice()].concat(), descriptors)
    }

    fn send_bytes(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Errno::TOOMANYREFS.into());
        }
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
        Ok(())
    }

    /// Waits for one message. The error is `UnexpectedEof` once the peer has gone, and `InvalidData` for a message
    /// that this version cannot read.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut bytes = [0; MAX_MESSAGE];
        let (length, descriptors) = self.receive_bytes(&mut bytes)?;
        match bytes[..length].split_first() {
            None => Err(ErrorKind::UnexpectedEof.into()),
            // The parser's own error would quote the peer's text.
            Some((&VERSION, json)) => match serde_json::from_slice(json) {
                Ok(message) => Ok((message, descriptors)),
                Err(_) => Err(invalid("the message is malformed, or of an unknown kind".into())),
            },
            Some((other, _)) => Err(invalid(format!("the message has protocol version {other}, not {VERSION}"))),
        }
    }

    fn receive_bytes(&self, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(bytes)];
        let received = retry_on_intr(|| net::recvmsg(&self.0, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC))?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        if received.flags.intersects(ReturnFlags::TRUNC | ReturnFlags::CTRUNC) || descriptors.len() > MAX_DESCRIPTORS {
            return Err(invalid("the message is too long, or has too many descriptors".into()));
        }
        Ok((received.bytes, descriptors))
    }

    /// Whether the peer has gone. It does not wait.
    pub fn is_closed(&self) -> bool {
        let peeked = net::recv(&self.0, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        !matches!(peeked, Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR))
    }

    /// Ends the connection, and wakes a thread that waits on it.
    pub fn shut_down(&self) {
        // It fails only if the connection has ended already.
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}

/// The socket in a directory.
#[derive(Debug)]
pub struct Listener(OwnedFd);

impl Listener {
    /// Replaces any earlier socket in `dir`, which must be no symbolic link. Any user who can reach it may connect.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let dir = rustix::fs::open(dir, flags, Mode::empty())?;
        match unlinkat(&dir, SOCKET, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
        let socket = new_socket()?;
        net::bind(&socket, &address(&dir)?)?;
        chmodat(&dir, SOCKET, Mode::from_raw_mode(0o666), AtFlags::empty())?;
        net::listen(&socket, BACKLOG)?;
        Ok(Self(socket))
    }

    /// Waits for a connection. `None` after [`Self::shut_down`].
    pub fn accept(&self) -> io::Result<Option<Channel>> {
        match retry_on_intr(|| net::accept_with(&self.0, SocketFlags::CLOEXEC)) {
            Ok(socket) => Ok(Some(Channel(socket))),
            Err(Errno::INVAL) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Refuses new connections, and wakes a thread that waits for one.
    pub fn shut_down(&self) {
        // It cannot fail for a socket that listens.
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// The kubelet's paths are longer than an address may be.
fn address(dir: &impl AsFd) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new(format!("/proc/self/fd/{}/{SOCKET}", dir.as_fd().as_raw_fd()))?)
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::device::{MountOptions, new_state};
    use crate::{Reply, Request};

    #[test]
    fn carries_descriptors_through_a_directory_with_a_long_path() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("d".repeat(200));
        std::fs::create_dir(&dir).unwrap();
        drop(Listener::bind(&dir).unwrap());
        let listener = Listener::bind(&dir).unwrap();
        let pod = Channel::connect(&dir, None).unwrap();
        let plugin = listener.accept().unwrap().unwrap();

        let state = new_state().unwrap();
        rustix::fs::ftruncate(&state, 7).unwrap();
        pod.send(&Request::Return, &[state.as_fd()]).unwrap();
        let (request, received) = plugin.receive::<Request>().unwrap();
        assert_eq!((request, rustix::fs::fstat(&received[0]).unwrap().st_size), (Request::Return, 7));

        assert!(!pod.is_closed());
        drop(plugin);
        assert!(pod.is_closed());
        assert_eq!(pod.receive::<Reply>().unwrap_err().kind(), ErrorKind::UnexpectedEof);
        listener.shut_down();
        assert!(listener.accept().unwrap().is_none());
    }

    /// A plugin and a FUSE pod of different releases must understand each other.
    #[test]
    fn the_wire_format_is_fixed() {
        let (pod, plugin) = Channel::pair().unwrap();
        let options = MountOptions { is_writable: true, has_default_permissions: false };
        for (json, request) in [
            (r#"{"take":{"isWritable":true,"hasDefaultPermissions":false,"later":1}}"#, Request::Take(options)),
            (r#""return""#, Request::Return),
            (r#"{"closeBacking":3}"#, Request::CloseBacking(3)),
        ] {
            pod.send_bytes(&[b"\x01", json.as_bytes()].concat(), &[]).unwrap();
            assert_eq!(plugin.receive::<Request>().unwrap().0, request);
        }
    }

    #[test]
    fn refuses_another_version_an_unknown_request_and_a_long_message() {
        let (pod, plugin) = Channel::pair().unwrap();
        let long = [b"\x01\"leave\"".as_slice(), &[b' '; MAX_MESSAGE]].concat();
        for (bytes, cause) in
            [(&b"\x02\"leave\""[..], "version 2"), (b"\x01\"reboot\"", "unknown"), (&long, "too long")]
        {
            pod.send_bytes(bytes, &[]).unwrap();
            let error = plugin.receive::<Request>().unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidData && error.to_string().contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_message_disturbs_the_next(noise in proptest::collection::vec(any::<u8>(), 0..64)) {
            let (pod, plugin) = Channel::pair().unwrap();
            pod.send_bytes(&[&[VERSION], noise.as_slice()].concat(), &[]).unwrap();
            pod.send(&Request::Leave, &[]).unwrap();
            drop(plugin.receive::<Request>());
            prop_assert_eq!(plugin.receive::<Request>().unwrap().0, Request::Leave);
        }
    }
}
