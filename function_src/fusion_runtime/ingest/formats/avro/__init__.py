"""The reader of Avro container files."""
