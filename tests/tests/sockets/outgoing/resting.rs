//! On Windows, each read that would block has mio report anew that the socket is writable. A
//! handshake that tried again for each of those would never rest.

use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use mcploop_mio::{App, Config, RemoteServer, Runner, TlsIdentity};
use mcploop_tests::certificates::Authority;
use mcploop_tests::process::cpu_time_of;

use super::mocks::loopback;
use super::trusting;

const WAIT: Duration = Duration::from_secs(2);

#[track_caller]
fn assert_rests(wait: impl FnOnce()) {
    let spent = cpu_time_of(wait);
    assert!(spent < WAIT / 10, "{spent:?}");
}

#[test]
fn a_silent_server_or_proxy_costs_no_cpu() {
    let silent = loopback();
    let (address, direct) = (silent.local_addr().unwrap(), trusting(&Authority::new().pem()));
    for (outgoing, host, stage) in [
        (direct.clone(), address.to_string(), "handshake"),
        (direct.proxy(&address.to_string(), ""), "remote.test".into(), "tunnel"),
    ] {
        let server = RemoteServer::new(&format!("https://{host}")).unwrap();
        assert_rests(|| {
            let error = outgoing.get(&server, WAIT).unwrap_err().to_string();
            assert!(error.contains(stage), "{error}");
        });
    }
}

#[test]
fn a_silent_client_of_https_costs_no_cpu() {
    let issued = Authority::new().issue(&["localhost"]);
    let identity = TlsIdentity::from_pem(issued.certificate.as_bytes(), issued.key.as_bytes());
    let mut runner = Runner::new(App::new("resting", "1"), Config::default()).unwrap();
    let address = runner.listen_tls("127.0.0.1:0", &identity.unwrap()).unwrap();
    let (silent, handle) = (TcpStream::connect(address).unwrap(), runner.handle());
    thread::spawn(move || {
        thread::sleep(WAIT);
        drop(silent);
        handle.shut_down_now();
    });
    assert_rests(|| runner.run(&mut ()).unwrap());
}
