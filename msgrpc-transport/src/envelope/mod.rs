//! A frame as one MsgPack map or JSON object.
