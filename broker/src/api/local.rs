//! Lets a test make requests without a socket.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::connection::Connection;
use super::{Node, dispatch};
use crate::wire::Frame;

impl Node {
    /// Ends when a connection would go on to its next request. The result gives the response.
    pub async fn take_request(
        self: Arc<Self>,
        broker_id: i32,
        frame: Bytes,
    ) -> io::Result<BoxFuture<'static, io::Result<Frame>>> {
        let connection = Connection::new(self, (Ipv4Addr::LOCALHOST, 0).into(), broker_id, 0);
        Ok(dispatch::start(&connection, frame).await?.frame)
    }
}
