//! A stand-in for the CSI plugin, which grants whatever it is asked.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use forebay_handover::{Channel, Descriptors, Listener, Reply, Request, device};
use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::machine::Machine;

/// It listens in `plugin`, and mounts at `mnt`. Dropping it is like a kill.
pub struct Plugin {
    listener: Arc<Listener>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    session: Option<Descriptors>,
    fails_probes: bool,
    requests: Vec<Request>,
    channels: Vec<Arc<Channel>>,
}

impl Plugin {
    pub fn start(machine: &Machine) -> Result<Self> {
        ["plugin", "mnt"].iter().try_for_each(|dir| fs::create_dir_all(machine.path(dir)))?;
        let plugin = Self { listener: Arc::new(Listener::bind(&machine.path("plugin"))?), state: Arc::default() };
        let (listener, state) = (plugin.listener.clone(), plugin.state.clone());
        let (namespace, dir) = (machine.namespace()?, machine.path("mnt"));
        std::thread::spawn(move || {
            #[allow(deprecated, reason = "unsound only with FILES")]
            rustix::thread::unshare(UnshareFlags::FS)?;
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
            while let Ok(Some(channel)) = listener.accept() {
                let (channel, state, dir) = (Arc::new(channel), state.clone(), dir.clone());
                state.lock().channels.push(channel.clone());
                std::thread::spawn(move || {
                    while let Ok((request, received)) = channel.receive() {
                        let _ = state.lock().answer(&channel, request, received, &dir);
                    }
                });
            }
            anyhow::Ok(())
        });
        Ok(plugin)
    }

    pub fn fail_probes(&self) {
        self.state.lock().fails_probes = true;
    }

    pub fn count(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.state.lock().requests.iter().filter(|request| is_counted(request)).count()
    }
}

impl State {
    fn answer(&mut self, channel: &Channel, request: Request, received: Vec<OwnedFd>, dir: &Path) -> Result<()> {
        self.requests.push(request.clone());
        let mut reply = Reply::Done;
        match (request, &self.session) {
            (Request::Take(_), Some(session)) => return Ok(channel.send(&reply, &session.to_send())?),
            (Request::Take(options), None) => {
                let session = self.session.insert(Descriptors { device: device::open()?, state: device::new_state()? });
                device::mount(session.device.as_fd(), dir, options)?;
                return Ok(channel.send(&reply, &session.to_send())?);
            }
            (Request::Return, _) => self.session = Some(Descriptors::from_received(received).context("none came")?),
            (Request::Probe, _) if self.fails_probes => reply = Reply::Wait("the mount does not answer".into()),
            (Request::Discard, _) => self.session = device::abort(dir).map(|()| None)?,
            (Request::OpenBacking { path, .. }, Some(session)) => {
                reply = Reply::Backing(device::open_backing(session.device.as_fd(), File::open(path)?.as_fd())?);
            }
            (Request::CloseBacking(id), Some(session)) => {
                let closed = device::close_backing(session.device.as_fd(), id);
                reply = closed.map_or_else(|errno| Reply::Errno(errno.raw_os_error()), |()| Reply::Done);
            }
            _ => {}
        }
        Ok(channel.send(&reply, &[])?)
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        self.listener.shut_down();
        let mut state = self.state.lock();
        state.channels.drain(..).for_each(|channel| channel.shut_down());
        state.session = None;
    }
}
