//! One blocking connection: typed requests at a chosen version, pipelining, and raw bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::{PATIENCE, text};

pub struct Client {
    stream: TcpStream,
    correlation_id: i32,
}

/// A request whose response has not been read.
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { stream, correlation_id: 0 }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send(version, request);
        self.receive(pending)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        self.try_send(version, request).unwrap()
    }

    /// Reads the next response, which must be the one to `pending`, and must decode to its end.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        self.try_receive(pending).unwrap()
    }

    pub fn try_send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<Pending<R>> {
        let frame = self.frame_of(version, request);
        self.stream.write_all(&frame)?;
        Ok(Pending { correlation_id: self.correlation_id, version, request: PhantomData })
    }

    pub fn try_receive<R: Request>(&mut self, pending: Pending<R>) -> io::Result<R::Response> {
        let Pending { correlation_id, version, .. } = pending;
        let mut body = self.read_body::<R>(version, correlation_id)?;
        let response = R::Response::decode(&mut body, version).unwrap();
        assert!(body.is_empty(), "{} bytes follow the response", body.len());
        Ok(response)
    }

    /// Sends a body and returns the response's, for versions that `kafka-protocol` lacks.
    #[track_caller]
    pub fn call_raw<R: Request>(&mut self, version: i16, body: &[u8]) -> Bytes {
        let frame = self.frame::<R>(version, body);
        self.write(&frame);
        self.read_body::<R>(version, self.correlation_id).unwrap()
    }

    pub fn frame_of<R: Request>(&mut self, version: i16, request: &R) -> Vec<u8> {
        let mut body = Vec::new();
        request.encode(&mut body, version).unwrap();
        self.frame::<R>(version, &body)
    }

    /// Puts a length prefix and the next request header before `body`.
    pub fn frame<R: Request>(&mut self, version: i16, body: &[u8]) -> Vec<u8> {
        self.correlation_id += 1;
        let mut frame = vec![0; 4];
        RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(text("protocol-test")))
            .encode(&mut frame, R::header_version(version))
            .unwrap();
        frame.extend(body);
        let len = frame.len() as i32 - 4;
        frame[..4].copy_from_slice(&len.to_be_bytes());
        frame
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// Tells the broker that nothing more will come.
    pub fn finish_writing(&mut self) {
        self.stream.shutdown(Shutdown::Write).unwrap();
    }

    /// Expects the broker to close the connection without sending another byte.
    #[track_caller]
    pub fn assert_closed(mut self) {
        match self.stream.read(&mut [0]).map_err(|error| error.kind()) {
            Ok(0) | Err(ErrorKind::ConnectionReset) => {}
            other => panic!("expected the connection to be closed, but a read gave {other:?}"),
        }
    }

    /// Discards whatever the broker sends until it closes the connection.
    #[track_caller]
    pub fn drain(mut self) {
        let outcome = io::copy(&mut self.stream, &mut io::sink()).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(_) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
    }

    /// Expects no response for a moment. A slow machine can only make this pass.
    #[track_caller]
    pub fn assert_silent(&mut self) {
        self.stream.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let peeked = self.stream.peek(&mut [0]).map_err(|error| error.kind());
        assert_eq!(peeked, Err(ErrorKind::WouldBlock), "expected the broker to keep waiting");
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
    }

    fn read_body<R: Request>(&mut self, version: i16, correlation_id: i32) -> io::Result<Bytes> {
        let mut len = [0; 4];
        self.stream.read_exact(&mut len)?;
        let mut frame = vec![0; u32::from_be_bytes(len) as usize];
        self.stream.read_exact(&mut frame)?;
        let mut frame = Bytes::from(frame);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
        assert_eq!(header.unwrap().correlation_id, correlation_id, "a response is out of order");
        Ok(frame)
    }
}
