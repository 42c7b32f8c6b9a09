"""The ProtoTransformer as published: prototypes of a RoBERTa whose top layers learn."""
