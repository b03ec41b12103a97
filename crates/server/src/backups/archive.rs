//! The archive's format: a header in clear, sealed frames of rows, and a checksum.
//! `docs/design.md` gives the bytes.

use std::io::ErrorKind;

use bytes::Bytes;
use rmpv::Value as Cell;
use serde::{Deserialize, Serialize};
use statekeep_api::{Backup, Code, Time};
use statekeep_db::SCHEMA;
use statekeep_error::{Error, Result};
use statekeep_seal::provider::{RootKeys, RootWrapped};
use statekeep_seal::{Checksum, StoreKey, StreamKey, sha256_hex};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{keys, storage};

const MAGIC: &str = "statekeep backup ";
const FORMAT: &str = "1";
const MAX_HEADER: u64 = 64 << 10;

/// What can be known of an archive without its key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub store_id: String,
    pub created_at: Time,
    pub made_by: String,
    pub release: String,
    pub schema: i64,
    pub audit_seq: i64,
    /// The first wraps `store_key`. There is a second while a rotation is under way.
    pub root_keys: Vec<String>,
    #[serde(with = "hex")]
    pub store_key: Vec<u8>,
    #[serde(with = "hex")]
    pub archive_key: Vec<u8>,
}

impl Header {
    pub fn backup(&self) -> Backup {
        let Self { id, created_at, made_by, root_keys, audit_seq, .. } = self.clone();
        Backup {
            id,
            created_at,
            made_by,
            root_keys,
            audit_seq,
            location: None,
            size: None,
            managed: false,
            verified_by: None,
            verified_at: None,
            failed_rehearsal: false,
        }
    }
}

/// Some rows of one table.
pub struct Rows {
    pub table: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Rows {
    fn encode(self) -> Result<Vec<u8>> {
        let rows = self.rows.into_iter().map(Cell::Array).collect();
        let columns = self.columns.into_iter().map(Cell::from).collect();
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &Cell::Array(vec![self.table.into(), columns, rows]))
            .map_err(Error::fault)?;
        Ok(bytes)
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let items = |cell: Cell| Vec::<Cell>::try_from(cell).ok();
        let text = |cell: Cell| String::try_from(cell).ok();
        let [table, columns, rows] =
            items(rmpv::decode::read_value(&mut bytes).ok()?)?.try_into().ok()?;
        Some(Self {
            table: text(table)?,
            columns: items(columns)?.into_iter().map(text).collect::<Option<_>>()?,
            rows: items(rows)?.into_iter().map(items).collect::<Option<_>>()?,
        })
    }
}

pub struct Writer {
    key: StreamKey,
    checksum: Checksum,
}

impl Writer {
    /// Returns the archive's first bytes too.
    pub fn begin(header: &Header, store_key: &StoreKey) -> Result<(Self, Bytes)> {
        let json = serde_json::to_string(header)?;
        let key = StreamKey::open(store_key, &header.archive_key, json.as_bytes())?;
        let mut writer = Self { key, checksum: Checksum::default() };
        let start = format!("{MAGIC}{FORMAT}\n{json}\n{}\n", sha256_hex(json.as_bytes()));
        writer.checksum.add(start.as_bytes());
        Ok((writer, start.into()))
    }

    pub fn rows(&mut self, rows: Rows) -> Result<Bytes> {
        self.frame(&rows.encode()?, false).map(Bytes::from)
    }

    pub fn end(mut self) -> Result<Bytes> {
        let last = self.frame(&[], true)?;
        Ok([&last[..], &self.checksum.so_far()].concat().into())
    }

    fn frame(&mut self, plain: &[u8], is_last: bool) -> Result<Vec<u8>> {
        let sealed = self.key.seal_next(plain, is_last)?;
        let length = u32::try_from(sealed.len()).map_err(Error::fault)?;
        let frame = [&[u8::from(is_last)][..], &length.to_be_bytes(), &sealed].concat();
        self.checksum.add(&frame);
        Ok(frame)
    }
}

fn bad(message: impl Into<String>) -> Error {
    Error::invalid(Code::BadArchive, message)
}

fn damaged(how: &str) -> Error {
    bad(format!(
        "the archive is damaged or was altered: {how}. Use another copy, or an earlier backup"
    ))
}

/// An archive whose header has been read.
pub struct Archive {
    pub header: Header,
    header_json: Vec<u8>,
    input: Input,
}

struct Input {
    reader: BufReader<storage::Reader>,
    checksum: Checksum,
    position: u64,
}

impl Input {
    fn took(&mut self, read: std::io::Result<usize>, bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.position += bytes.len() as u64;
        self.checksum.add(&bytes);
        match read {
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(Error::invalid(
                Code::Unreadable,
                format!("the archive cannot be read past byte {}: {cause}", self.position),
            )),
            _ => Ok(bytes),
        }
    }

    fn cut(&self) -> Error {
        bad(format!(
            "the archive is cut or damaged: it ends at byte {}, where more must follow. Copy it again, or use an earlier backup",
            self.position
        ))
    }

    async fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        let read = (&mut self.reader).take(MAX_HEADER).read_until(b'\n', &mut line).await;
        self.took(read, line)
    }

    async fn whole_line(&mut self) -> Result<Vec<u8>> {
        let mut line = self.line().await?;
        line.pop_if(|end| *end == b'\n').map(|_| line).ok_or_else(|| self.cut())
    }

    /// A false length costs no more memory than the bytes that are really there.
    async fn up_to(&mut self, length: u32) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(4 << 20) as usize);
        let read = (&mut self.reader).take(length.into()).read_to_end(&mut bytes).await;
        self.took(read, bytes)
    }

    async fn exactly(&mut self, length: u32) -> Result<Vec<u8>> {
        Some(self.up_to(length).await?)
            .filter(|bytes| bytes.len() == length as usize)
            .ok_or_else(|| self.cut())
    }

    /// Returns whether it is the last, after which the checksum has been checked too.
    async fn frame(&mut self) -> Result<(Vec<u8>, bool)> {
        let (is_last, length) = match self.exactly(5).await?[..] {
            [mark @ (0 | 1), a, b, c, d] if a < 64 => (mark == 1, u32::from_be_bytes([a, b, c, d])),
            _ => return Err(damaged(&format!("no frame starts at byte {}", self.position - 5))),
        };
        let frame = self.exactly(length).await?;
        if is_last {
            let expected = self.checksum.so_far();
            if self.exactly(32).await? != expected {
                return Err(damaged("it fails its checksum"));
            }
            if !self.up_to(1).await?.is_empty() {
                return Err(damaged("something follows its end"));
            }
        }
        Ok((frame, is_last))
    }
}

impl Archive {
    pub async fn read(reader: storage::Reader) -> Result<Self> {
        let mut input =
            Input { reader: BufReader::new(reader), checksum: Checksum::default(), position: 0 };
        let newer =
            || bad("the archive is from a newer statekeep; use that release, or a later one");
        match input.line().await?.strip_prefix(MAGIC.as_bytes()) {
            Some(rest) if rest.strip_suffix(b"\n") == Some(FORMAT.as_bytes()) => {}
            Some(rest) if rest.ends_with(b"\r\n") => return Err(damaged("it was copied as text")),
            Some([b'2'..=b'9', .., b'\n']) => return Err(newer()),
            Some(_) => return Err(input.cut()),
            None => {
                return Err(bad(
                    "this is not a statekeep backup, or it is compressed or damaged; name a file as `statekeep backup create` wrote it",
                ));
            }
        }
        let header_json = input.whole_line().await?;
        if input.whole_line().await? != sha256_hex(&header_json).as_bytes() {
            return Err(damaged("its header fails its checksum"));
        }
        let header: Header = serde_json::from_slice(&header_json)
            .map_err(|_| damaged("its header is incomplete"))?;
        if header.schema > SCHEMA {
            return Err(newer());
        }
        Ok(Self { header, header_json, input })
    }

    /// Finds a cut or accidental damage, with no key. Returns the size.
    pub async fn check_whole(mut self) -> Result<u64> {
        while !self.input.frame().await?.1 {}
        Ok(self.input.position)
    }

    pub async fn unlock(self, roots: &RootKeys) -> Result<Unlocked> {
        let Self { header, header_json, input } = self;
        let root_key = header.root_keys.first().cloned().unwrap_or_default();
        let wrapped = RootWrapped { root_key, bytes: header.store_key };
        let store_key = roots.open(&wrapped).await.map_err(|error| match error {
            statekeep_seal::Error::Damaged(how) => damaged(how),
            other => keys::explain("the archive", &wrapped.root_key, other),
        })?;
        let key = StreamKey::open(&store_key, &header.archive_key, &header_json);
        Ok(Unlocked { key: key.map_err(|_| damaged("its own key fails authentication"))?, input })
    }
}

pub struct Unlocked {
    key: StreamKey,
    input: Input,
}

impl Unlocked {
    /// Only `None` says that the archive is whole.
    pub async fn next(&mut self) -> Result<Option<Rows>> {
        let (frame, is_last) = self.input.frame().await?;
        let before = self.input.position;
        let plain = self.key.open_next(frame, is_last);
        let plain = plain
            .map_err(|_| damaged(&format!("the part before byte {before} fails authentication")))?;
        if is_last {
            return Ok(None);
        }
        Rows::decode(&plain).map(Some).ok_or_else(|| damaged("a part of it holds no rows"))
    }

    pub fn size(&self) -> u64 {
        self.input.position
    }
}
