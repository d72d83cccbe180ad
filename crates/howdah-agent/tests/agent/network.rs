use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream, UdpSocket},
};

use howdah_agent::{
    rpc::{Client, ClientOptions},
    *,
};

use crate::support::*;

pub fn listening(kind: &str) -> String {
    let key = if kind.contains("syslog") {
        "host"
    } else {
        "bind"
    };
    format!("r1.type = {kind}\nr1.{key} = 127.0.0.1\nr1.port = 0\n")
}

pub fn client(agent: &Agent) -> Client {
    Client::connect(
        "127.0.0.1",
        agent.address("r1").unwrap().port(),
        &ClientOptions::default(),
    )
    .unwrap()
}

/// Sends everything, and returns what comes back before the server closes.
fn exchange(agent: &Agent, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut socket, mut reply) = (
        TcpStream::connect(agent.address("r1").unwrap()).unwrap(),
        Vec::new(),
    );
    let _ = socket
        .write_all(bytes.as_ref())
        .and_then(|()| socket.shutdown(Shutdown::Write));
    let _ = socket.read_to_end(&mut reply);
    reply
}

fn post(agent: &Agent, target: &str, headers: &str, body: impl AsRef<[u8]>) -> u16 {
    let head = format!(
        "POST {target} HTTP/1.1\r\nHost: test\r\n{headers}Content-Length: {}\r\n\r\n",
        body.as_ref().len()
    );
    status(&exchange(agent, [head.as_bytes(), body.as_ref()].concat()))
}

fn status(reply: &[u8]) -> u16 {
    str::from_utf8(&reply[9..12]).unwrap().parse().unwrap()
}

/// A first call, with a handshake, in buffers of three bytes.
fn first_frame(call: &[u8]) -> Vec<u8> {
    let payload = [&[7; 16][..], &[0], &[7; 16], &[0, 0], call].concat();
    let mut frame = [9, payload.chunks(3).len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    payload
        .chunks(3)
        .for_each(|it| frame.extend([&(it.len() as u32).to_be_bytes(), it].concat()));
    frame
}

#[test]
fn an_avro_sink_delivers_to_an_avro_source() {
    for compression in ["none", "deflate"] {
        let collector = start(&format!(
            "{}r1.compression-type = {compression}",
            listening("avro")
        ));
        let port = collector.address("r1").unwrap().port();
        let edge = start(&format!(
            "k1.type = avro\nk1.hostname = 127.0.0.1\nk1.port = {port}\nk1.compression-type = {compression}"
        ));
        let large = "x".repeat(1 << 20);
        put(&edge, batch(0..250));
        put(&edge, event(&[("é", "")], &large));
        edge.stop().unwrap();
        assert!(drain(&collector, "c1") == [numbers(0..250), vec![format!("é=|{large}")]].concat());
    }
}

#[test]
fn avro_takes_single_events_and_arrays_in_blocks() {
    let agent = start(&listening("avro"));
    for call in [
        &b"\x0cappend\x00\x02a"[..],
        b"\x16appendBatch\x01\x06\x00\x02b\x02\x00\x02c\x00",
    ] {
        let reply = exchange(&agent, first_frame(call));
        assert!(reply.starts_with(&[0, 0, 0, 9]) && reply.ends_with(&[0, 0, 0]));
    }
    assert_eq!(drain(&agent, "c1"), ["a", "b", "c"]);
}

#[test]
fn avro_answers_failed_while_the_channel_is_full() {
    let agent = start(&(listening("avro") + "c1.capacity = 2"));
    let mut client = client(&agent);
    client.append(&[batch(0..2)]).unwrap();
    assert!(
        client
            .append(&[batch(2..3)])
            .unwrap_err()
            .message()
            .contains("refused")
    );
    assert_eq!(drain(&agent, "c1"), ["0", "1"]);
    client.append(&[]).unwrap();
}

#[test]
fn avro_turns_away_other_framing_and_oversized_or_malformed_frames() {
    let (environment, log) = logged();
    let agent = Agent::start(
        plan(&(listening("avro") + "r1.maxRequestBytes = 2048")),
        environment,
    )
    .unwrap();
    assert_eq!(
        exchange(&agent, [&[0, 0, 0, 40][..], &[0x86; 40], &[0; 4]].concat()),
        b""
    );
    wait_until(|| log.lock().contains("Use Netty framing"));
    assert_eq!(
        exchange(&agent, [1, 1, u32::MAX].map(u32::to_be_bytes).concat()),
        b""
    );
    wait_until(|| log.lock().contains("raise maxRequestBytes"));
    let whole = first_frame(b"\x0cappend\x00\x02a");
    for length in 0..whole.len() {
        assert_eq!(exchange(&agent, &whole[..length]), b"");
    }
    assert_eq!(
        exchange(
            &agent,
            first_frame(b"\x16appendBatch\xfe\xff\xff\xff\xff\x0f\x00\x02a")
        ),
        b""
    );
    client(&agent).append(&[batch(["fine"])]).unwrap();
    assert_eq!(drain(&agent, "c1"), ["fine"]);
}

#[test]
fn avro_follows_its_ip_filter() {
    for (rules, allowed) in [
        ("deny:ip:127.*", false),
        ("allow:name:localhost, deny:ip:*", true),
        ("deny:ip:10.?.*", true),
    ] {
        let agent = start(&format!(
            "{}r1.ipFilter = true\nr1.ipFilterRules = {rules}",
            listening("avro")
        ));
        assert_eq!(
            client(&agent).append(&[batch(0..1)]).is_ok(),
            allowed,
            "{rules}"
        );
    }
}

#[test]
fn connections_are_limited() {
    let agent = start(&(listening("avro") + "r1.maxConnections = 1"));
    let mut first = client(&agent);
    first.append(&[]).unwrap();
    assert!(client(&agent).append(&[]).is_err());
    drop(first);
    wait_until(|| client(&agent).append(&[]).is_ok());
}

#[test]
fn http_takes_flumes_json() {
    let agent = start(&listening("http"));
    let events =
        r#"[{"headers":{"a":"é","n":1.50,"gone":null},"body":"x\ny"},{"extra":[]},{"body":true}]"#;
    let expected = ["a=é n=1.50|x\ny", "", "true"];
    let utf16: Vec<u8> = events.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let utf32: Vec<u8> = events
        .chars()
        .flat_map(|it| u32::from(it).to_be_bytes())
        .collect();
    for (charset, body) in [
        ("UTF-8", events.as_bytes()),
        ("UTF-16", &utf16),
        ("UTF-32", &utf32),
    ] {
        assert_eq!(
            post(
                &agent,
                "/",
                &format!("Content-Type: application/json; charset={charset}\r\n"),
                body
            ),
            200
        );
        assert_eq!(drain(&agent, "c1"), expected);
    }
    let chunked = "POST / HTTP/1.1\r\nHost: t\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[{\r\nc\r\n\"body\":\"c\"}]\r\n0\r\n\r\n";
    assert_eq!(status(&exchange(&agent, chunked)), 200);
    assert_eq!(drain(&agent, "c1"), ["c"]);
}

#[test]
fn http_refuses_a_request_whole() {
    let agent = start(&(listening("http") + "r1.maxRequestBytes = 300000\nc1.capacity = 1"));
    let deep = format!(r#"[{{"body":{}}}]"#, "[".repeat(200_000));
    for body in [
        &b""[..],
        b"{}",
        br#"[{"body":"ok"},{"body":{}}]"#,
        b"[] []",
        b"[{\"body\":\"\xff\"}]",
        deep.as_bytes(),
    ] {
        assert_eq!(post(&agent, "/", "", body), 400);
    }
    assert_eq!(
        status(&exchange(
            &agent,
            "POST / HTTP/1.1\r\nHost: t\r\nContent-Length: 300001\r\n\r\n"
        )),
        413
    );
    assert_eq!(
        status(&exchange(&agent, "DELETE / HTTP/1.1\r\nHost: t\r\n\r\n")),
        405
    );
    assert_eq!(
        [(); 2].map(|()| post(&agent, "/", "", r#"[{"body":"one"}]"#)),
        [200, 503]
    );
    assert_eq!(drain(&agent, "c1"), ["one"]);
}

#[test]
fn http_takes_blobs() {
    let handler = "r1.handler = org.apache.flume.source.http.BLOBHandler\nr1.handler.mandatoryParameters = id";
    let agent = start(&(listening("http") + handler));
    assert_eq!(
        ["/", "/?id=a%20b"].map(|target| post(&agent, target, "", "raw")),
        [400, 200]
    );
    assert_eq!(drain(&agent, "c1"), ["id=a b|raw"]);
}

#[test]
fn netcat_acknowledges_each_line_and_refuses_a_long_one() {
    let agent = start(&(listening("netcat") + "r1.max-line-length = 5"));
    assert_eq!(exchange(&agent, "one\r\n\néééé\nlast"), b"OK\n".repeat(4));
    assert!(exchange(&agent, "two\nthree\n").starts_with(b"OK\nFAILED: Event exceeds"));
    assert_eq!(drain(&agent, "c1"), ["one", "", "éééé", "last", "two"]);
}

#[test]
fn netcat_waits_for_room_rather_than_drop_lines() {
    let agent = start(
        &(listening("netcat")
            + "r1.ack-every-event = false\nr1.batchSize = 3\nr1.encoding = ISO-8859-1\nc1.capacity = 3"),
    );
    let mut socket = TcpStream::connect(agent.address("r1").unwrap()).unwrap();
    socket
        .write_all(&[numbers(0..20).join("\n").as_bytes(), b"\n\xe9\n"].concat())
        .unwrap();
    let mut received = Vec::new();
    while received.len() < 21 {
        received.extend(receive(&agent, 1));
    }
    assert_eq!(received, [numbers(0..20), vec!["é".into()]].concat());
}

#[test]
fn syslog_arrives_over_tcp_and_udp() {
    let message = "<34>1 2003-10-11T22:14:15.003Z web hello";
    let headers = "Facility=4 Severity=2 host=web priority=34 timestamp=1065910455003 version=1";
    let tcp = start(&(listening("syslogtcp") + "r1.eventSize = 40"));
    exchange(&tcp, format!("{message}\n\n{message}!\n"));
    let events = drain(&tcp, "c1");
    assert_eq!(events[0], format!("{headers}|hello"));
    assert!(events[1].contains("status=Incomplete") && events[2].ends_with("status=Invalid|!"));

    let udp = start(&(listening("syslogudp") + "r1.keepFields = all\nr1.clientIPHeader = who"));
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .send_to(
            format!("{message}\n").as_bytes(),
            udp.address("r1").unwrap(),
        )
        .unwrap();
    assert_eq!(
        receive(&udp, 1),
        [format!("{headers} who=127.0.0.1|{message}")]
    );

    let several = start(
        "r1.type = multiport_syslogtcp\nr1.host = 127.0.0.1\nr1.ports = 0 0\nr1.portHeader = z",
    );
    exchange(&several, message);
    let port = several.address("r1").unwrap().port();
    assert_eq!(drain(&several, "c1"), [format!("{headers} z={port}|hello")]);
}
