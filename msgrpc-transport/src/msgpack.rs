//! A MsgPack token reader.
