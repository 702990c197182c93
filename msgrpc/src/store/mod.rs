//! Where outcomes and owner generations are kept.
