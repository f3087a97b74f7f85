//! The servers, through their sockets.

use std::{fs, path::Path};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    sync::oneshot,
    task::JoinHandle,
};
use tonic::{Code, transport::Endpoint};

use super::*;
use crate::node::tests::World;

struct Running {
    stop: oneshot::Sender<()>,
    served: JoinHandle<Result<(), Error>>,
}

async fn start(plugin: NodePlugin) -> Running {
    let socket = plugin.options().registration_socket(CSI_DRIVER);
    let (stop, stopped) = oneshot::channel();
    let served = tokio::spawn(serve(Arc::new(plugin), stopped.map(drop)));
    while UnixStream::connect(&socket).await.is_err() {
        assert!(!served.is_finished(), "{:?}", served.await);
        tokio::task::yield_now().await;
    }
    Running { stop, served }
}

async fn ask<In, Out>(socket: &Path, method: &str, message: In) -> Result<Out, Status>
where
    In: Message + 'static,
    Out: Message + Default + 'static,
{
    let socket = socket.to_owned();
    let connector = service_fn(move |_| UnixStream::connect(socket.clone()).map(|opened| opened.map(TokioIo::new)));
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
    let mut client = tonic::client::Grpc::new(channel.unwrap());
    client.ready().await.unwrap();
    let answer = client.unary(tonic::Request::new(message), method.parse().unwrap(), ProstCodec::default());
    answer.await.map(tonic::Response::into_inner)
}

#[tokio::test]
async fn registration_leads_to_a_working_node_service() {
    let world = World::staged();
    world.mount_fuse("rw");
    let _running = start(world.plugin(|mounter, _| {
        mounter.expect_bind().returning(|_, _, _| Ok(()));
        mounter.expect_detach().returning(|_| Ok(()));
    }))
    .await;
    let registration = world.options().registration_socket(CSI_DRIVER);
    let info: RegistrationInfo =
        ask(&registration, "/pluginregistration.Registration/GetInfo", Empty {}).await.unwrap();
    assert_eq!((&*info.kind, &*info.name), ("CSIPlugin", "fuse.csi.fluid.io"));

    let csi = Path::new(&info.endpoint);
    let node: NodeInfo = ask(csi, "/csi.v1.Node/NodeGetInfo", Empty {}).await.unwrap();
    assert_eq!(node.node_id, "node1");
    let publish = world.publish_request(&[]);
    let target = publish.target_path.clone();
    let Empty {} = ask(csi, "/csi.v1.Node/NodePublishVolume", publish).await.unwrap();
    assert!(Path::new(&target).is_dir());
    let Empty {} = ask(csi, "/csi.v1.Node/NodeUnpublishVolume", world.unpublish_request()).await.unwrap();
    assert!(!Path::new(&target).exists());

    for (method, code) in [
        ("/csi.v1.Node/NodeStageVolume", Code::InvalidArgument),
        ("/csi.v1.Node/NodeUnstageVolume", Code::InvalidArgument),
        ("/csi.v1.Node/NodeExpandVolume", Code::Unimplemented),
    ] {
        assert_eq!(ask::<_, Empty>(csi, method, Empty {}).await.unwrap_err().code(), code);
    }
}

#[tokio::test]
async fn shutdown_answers_a_waiting_call_and_removes_the_sockets() {
    let world = World::staged();
    let running = start(world.plugin(|_, _| {})).await;
    let options = world.options();
    let csi = options.csi_socket();
    let publish = ask::<_, Empty>(&csi, "/csi.v1.Node/NodePublishVolume", world.publish_request(&[]));
    let stop_once_it_waits = async {
        while !options.checkpoint_dir("staged").exists() {
            tokio::task::yield_now().await;
        }
        drop(running.stop);
    };
    let (answer, ()) = tokio::join!(publish, stop_once_it_waits);
    assert_eq!(answer.unwrap_err().message(), "the CSI plugin is stopping");
    running.served.await.unwrap().unwrap();
    assert!(!csi.exists() && !options.registration_socket(CSI_DRIVER).exists());
}

#[tokio::test]
async fn replaces_only_a_socket_that_nobody_serves() {
    let folder = tempfile::tempdir().unwrap();
    let [stale, file] = ["stale", "file"].map(|name| folder.path().join(name));
    drop(std::os::unix::net::UnixListener::bind(&stale).unwrap());
    let _served = Socket::listen(stale.clone()).unwrap();
    let rejection = Socket::listen(stale).err().unwrap().to_string();
    assert!(rejection.contains("another plugin"), "{rejection}");

    fs::write(&file, "kept").unwrap();
    assert!(Socket::listen(file.clone()).is_err());
    assert_eq!(fs::read(file).unwrap(), b"kept");
}

/// No client library here can send what the kubelet does, so this speaks HTTP/2 itself.
#[tokio::test]
async fn accepts_a_path_as_the_authority() {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const RESET_OR_GO_AWAY: [u8; 2] = [3, 7];
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let literal = |index: u8, value: &str| [&[0x40 | index, value.len() as u8], value.as_bytes()].concat();

    let world = World::staged();
    let _running = start(world.plugin(|_, _| {})).await;
    let mut client = UnixStream::connect(world.options().registration_socket(CSI_DRIVER)).await.unwrap();
    let post_over_http = vec![0x83, 0x86];
    let spelt_out = [
        post_over_http.clone(),
        literal(4, "/pluginregistration.Registration/GetInfo"),
        literal(1, "%2Fvar%2Flib%2Fkubelet%2Fplugins_registry%2Fa.sock"),
    ];
    let by_reference = [post_over_http, vec![0x80 | 63], vec![0x80 | 62]];
    client.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    client.write_all(&frame(SETTINGS, 0, 0, &[])).await.unwrap();

    for (stream, headers) in [(1, spelt_out), (3, by_reference)] {
        let request = [frame(HEADERS, 4, stream, &headers.concat()), frame(DATA, 1, stream, &[0; 5])];
        client.write_all(&request.concat()).await.unwrap();
        let answer = loop {
            let mut head = [0; 9];
            client.read_exact(&mut head).await.unwrap();
            let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
            client.read_exact(&mut payload).await.unwrap();
            assert!(!RESET_OR_GO_AWAY.contains(&head[3]), "refused: {payload:?}");
            if (head[3], head[8]) == (DATA, stream) {
                break payload;
            }
        };
        assert_eq!(RegistrationInfo::decode(&answer[5..]).unwrap().name, CSI_DRIVER);
    }
}
