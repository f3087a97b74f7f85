//! All addresses are on the loopback interface. The peers' name is an address, which resolves with no DNS.

use tokio::net::TcpSocket;

use super::*;

const POD: [u8; 4] = [127, 0, 0, 2];
const PEER: [u8; 4] = [127, 0, 0, 3];
const STRANGER: [u8; 4] = [127, 0, 0, 4];

/// A server that answers each request with that request, behind a proxy.
async fn start() -> (u16, tokio::task::JoinHandle<()>) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let number = listener.local_addr().unwrap().port();
    let server = tokio::spawn(async move {
        loop {
            let ((mut stream, _), mut request) = (listener.accept().await.unwrap(), [0; 1024]);
            let length = stream.read(&mut request).await.unwrap();
            stream.write_all(&request[..length]).await.unwrap();
        }
    });
    let port: Port = format!("{number}/metrics/").parse().unwrap();
    let peers = Arc::new(Peers::new(vec!["127.0.0.5".into(), Ipv4Addr::from(PEER).to_string()], Duration::ZERO));
    tokio::spawn(async move { port.serve(POD.into(), &peers).await.unwrap() });
    until_open(number, true).await;
    (number, server)
}

async fn until_open(port: u16, is_open: bool) {
    let wait = async {
        while TcpStream::connect((Ipv4Addr::from(POD), port)).await.is_ok() != is_open {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.unwrap();
}

async fn call(from: [u8; 4], port: u16, request: &str) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((from, 0).into()).unwrap();
    let mut stream = socket.connect((POD, port).into()).await.unwrap();
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).await.unwrap();
    // A refusal is a reset.
    drop(stream.read_to_string(&mut reply).await);
    reply
}

#[tokio::test]
async fn only_peers_reach_the_server() {
    let (port, _server) = start().await;
    for (from, reply) in [(PEER, "hello"), (POD, "hello"), (STRANGER, "")] {
        assert_eq!(call(from, port, "hello").await, reply, "{from:?}");
    }
}

#[tokio::test]
async fn a_stranger_gets_the_public_path_and_nothing_else() {
    let (port, _server) = start().await;
    let own = "GET /metrics/ HTTP/1.0\r\n\r\n";
    for (request, reply) in [
        ("GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n", own),
        ("GET /metrics/ HTTP/1.1\r\n\r\nGET /info HTTP/1.1\r\n\r\n", own),
        ("GET /metrics/../info HTTP/1.1\r\n\r\n", ""),
        ("POST /metrics/ HTTP/1.1\r\n\r\n", ""),
    ] {
        assert_eq!(call(STRANGER, port, request).await, reply, "{request}");
    }
}

#[tokio::test]
async fn the_port_closes_with_the_servers() {
    let (port, server) = start().await;
    server.abort();
    until_open(port, false).await;
}

#[tokio::test]
async fn a_server_that_listens_on_the_pods_address_is_an_error() {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let number = server.local_addr().unwrap().port();
    let _exposed = TcpListener::bind((Ipv4Addr::from(POD), number)).await.unwrap();
    let peers = Arc::new(Peers::new(Vec::new(), Duration::ZERO));
    let error = Port { number, public_path: None }.serve(POD.into(), &peers).await.unwrap_err();
    assert!(error.to_string().contains("must listen on 127.0.0.1 alone"), "{error}");
}
