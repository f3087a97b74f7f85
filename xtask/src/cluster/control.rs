//! The first process of the cluster: the network, the control plane, DNS and the S3 server.

use std::net::{SocketAddrV4, TcpListener};
use std::process::{self, Command};
use std::{fs, thread};

use anyhow::Result;
use forebay_testkit::api_server::{self, ApiServer, CA_FILE, SERVICE_ACCOUNT_KEY_FILE, User};
use forebay_testkit::cluster::layout::{GATEWAY, S3_ACCESS_KEY, S3_METER, S3_RELAY, S3_SECRET_KEY, S3_SERVER};
use forebay_testkit::{Kubectl, Relay, Wait};

use super::folder::{Folder, Marker};
use super::network::{self, NodeId};
use super::supervisor::{self, OnExit, Supervisor};
use super::{keeper, node, node_root};

pub fn run(folder: &Folder) -> Result<()> {
    supervisor::announce(folder.path())?;
    end_when_asked(folder.clone());
    // `ip netns` keeps its names there.
    node_root::mount_new("tmpfs", "/run".as_ref())?;
    network::set_up_gateway()?;

    let server = ApiServer {
        dir: folder.path().into(),
        address: SocketAddrV4::new(GATEWAY, 6443),
        etcd_port: 2379,
        etcd_peer_port: 2380,
    };
    server.write_credentials(&users())?;
    let mut services = Supervisor::new(folder.logs());
    services.start("etcd", server.etcd()?, OnExit::EndAll)?;
    services.start("kube-apiserver", kube_apiserver(&server)?, OnExit::EndAll)?;
    services.start("minio", minio(&server)?, OnExit::Restart)?;
    start_s3_relay()?;

    let kubectl = Kubectl::new(&api_server::kubeconfig(folder.path(), "admin"))?;
    Wait::seconds(300).until("the API server", || match services.poll() {
        Ok(()) => kubectl.run(&["get", "--raw=/readyz"]).map(Ok),
        Err(ended) => Ok(Err(ended)),
    })??;
    Wait::seconds(60).until("the cluster's Services", || kubectl.apply(include_str!("config/services.yaml")))?;

    for id in NodeId::all() {
        services.start(&id.name(), node::command(folder, id), OnExit::EndAll)?;
    }
    for (name, command) in [
        ("kube-controller-manager", controller_manager(&server)?),
        ("kube-scheduler", controller(&server, "kube-scheduler")?),
        ("coredns", coredns(&server)?),
    ] {
        services.start(name, command, OnExit::Restart)?;
    }
    services.run()
}

fn end_when_asked(folder: Folder) {
    thread::spawn(move || {
        while !folder.has(Marker::Stop) {
            thread::sleep(keeper::POLL);
        }
        process::exit(0)
    });
}

/// The names are those that Kubernetes's built-in roles are bound to.
fn users() -> Vec<User> {
    let mut users = vec![User::admin(), User::new("coredns", "coredns", None)];
    for program in ["kube-controller-manager", "kube-scheduler", "kube-proxy"] {
        users.push(User::new(program, &format!("system:{program}"), None));
    }
    for node in NodeId::all().map(NodeId::name) {
        let name = format!("system:node:{node}");
        users.push(User::new(&node, &name, Some("system:nodes")));
    }
    users
}

fn kube_apiserver(server: &ApiServer) -> Result<Command> {
    let mut command = server.kube_apiserver()?;
    command.args([
        "--enable-admission-plugins=NodeRestriction",
        "--kubelet-preferred-address-types=InternalIP",
        // There is no kube-proxy here, so webhooks are called at their pods' addresses.
        "--enable-aggregator-routing",
    ]);
    Ok(command)
}

fn controller(server: &ApiServer, program: &str) -> Result<Command> {
    let mut command = server.command(program)?;
    command
        .arg("--kubeconfig")
        .arg(api_server::kubeconfig(&server.dir, program))
        .args(["--leader-elect=false", "--secure-port=0"]);
    Ok(command)
}

fn controller_manager(server: &ApiServer) -> Result<Command> {
    let mut command = controller(server, "kube-controller-manager")?;
    command
        .args(["--root-ca-file", CA_FILE])
        .args(["--service-account-private-key-file", SERVICE_ACCOUNT_KEY_FILE])
        .arg("--use-service-account-credentials")
        .args(["--kube-api-qps=200", "--kube-api-burst=400"])
        // etcd 3.4 cannot serve these, and the fall-back fills the log with errors.
        .arg("--feature-gates=WatchListClient=false")
        // It makes this folder, by default under the host's /usr.
        .arg("--flex-volume-plugin-dir=volume-plugins");
    Ok(command)
}

fn coredns(server: &ApiServer) -> Result<Command> {
    fs::write(server.dir.join("Corefile"), include_str!("config/Corefile"))?;
    server.command("coredns")
}

fn minio(server: &ApiServer) -> Result<Command> {
    let mut command = server.command("minio")?;
    command
        .args(["server", "buckets", "--quiet", "--address"])
        .arg(S3_SERVER.to_string())
        .env("MINIO_ROOT_USER", S3_ACCESS_KEY)
        .env("MINIO_ROOT_PASSWORD", S3_SECRET_KEY)
        .env("MINIO_BROWSER", "off")
        .env("MINIO_UPDATE", "off");
    Ok(command)
}

fn start_s3_relay() -> Result<()> {
    let relay = Relay::start(S3_RELAY, S3_SERVER)?;
    let meter = TcpListener::bind(S3_METER)?;
    thread::spawn(move || {
        for asker in meter.incoming().flatten() {
            // An asker that has gone needs no answer.
            let _ = serde_json::to_writer(asker, &relay.traffic());
        }
    });
    Ok(())
}
