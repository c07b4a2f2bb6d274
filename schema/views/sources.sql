{% from "parts/comments.sql" import describe %}
CREATE VIEW ingested_sources AS SELECT name, bytes, checksum FROM _lm_sources;

{{ describe("ingested_sources", "A row per file, or batch of texts, whose n-grams were counted.",
    name="The file's name.",
    bytes="The size of its text as UTF-8, without line ends. 0 for a file of counts.",
    checksum="A 128-bit XXH3 hash of its rows.") }}
