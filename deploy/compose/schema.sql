CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE memories (
    id text PRIMARY KEY,
    content text NOT NULL,
    metadata jsonb NOT NULL DEFAULT '{}',
    embedding vector
);
