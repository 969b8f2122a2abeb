//! SLIP (RFC 1055): IP packets over a serial line, as a device for smoltcp.

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;

/// The longest packet, as in the RFC.
const MTU: usize = 1006;

const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;

/// A serial line.
pub trait Serial {
    /// The next byte, if one has arrived.
    fn read(&mut self) -> Option<u8>;
    /// Sends a byte.
    fn write(&mut self, byte: u8);
}

/// A network device on a serial line.
pub struct Slip<S> {
    /// The line.
    pub serial: S,
    packet: [u8; MTU],
    length: usize,
    is_escaped: bool,
}

impl<S: Serial> Slip<S> {
    /// A device that has received nothing yet.
    pub fn new(serial: S) -> Self {
        Self { serial, packet: [0; MTU], length: 0, is_escaped: false }
    }

    /// Reads up to the end of a packet, and returns its length. One that is too long is cut, which
    /// smoltcp notices.
    fn read_packet(&mut self) -> Option<usize> {
        loop {
            let byte = self.serial.read()?;
            let byte = match (core::mem::replace(&mut self.is_escaped, byte == ESCAPE), byte) {
                (_, END) if self.length > 0 => return Some(core::mem::take(&mut self.length)),
                (_, END | ESCAPE) => continue,
                (true, ESCAPED_END) => END,
                (true, ESCAPED_ESCAPE) => ESCAPE,
                _ => byte,
            };
            if let Some(place) = self.packet.get_mut(self.length) {
                *place = byte;
                self.length += 1;
            }
        }
    }
}

impl<S: Serial> phy::Device for Slip<S> {
    type RxToken<'a>
        = Received<'a>
    where
        S: 'a;
    type TxToken<'a>
        = Sender<'a, S>
    where
        S: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, Sender<'_, S>)> {
        let length = self.read_packet()?;
        Some((Received(&self.packet[..length]), Sender(&mut self.serial)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_, S>> {
        Some(Sender(&mut self.serial))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = MTU;
        capabilities
    }
}

/// A packet that has arrived.
pub struct Received<'a>(&'a [u8]);

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

/// The right to send one packet.
pub struct Sender<'a, S>(&'a mut S);

impl<S: Serial> phy::TxToken for Sender<'_, S> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let packet = &mut [0; MTU][..length];
        let result = fill(packet);
        // An end before the packet too, so that noise on the line is not taken for its start.
        self.0.write(END);
        for &byte in packet.iter() {
            if byte == END || byte == ESCAPE {
                self.0.write(ESCAPE);
                self.0.write(if byte == END { ESCAPED_END } else { ESCAPED_ESCAPE });
            } else {
                self.0.write(byte);
            }
        }
        self.0.write(END);
        result
    }
}
