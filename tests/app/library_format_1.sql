-- A library as facereel 0.2.0 wrote it, with made-up templates. It must never be edited.
PRAGMA application_id = 1180783205;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE);
INSERT INTO "people" VALUES(1,'Zoë');
INSERT INTO "people" VALUES(2,NULL);
CREATE TABLE recognizer (id TEXT NOT NULL, name TEXT NOT NULL);
INSERT INTO "recognizer" VALUES('w600k_mbf-0123456789ab','w600k_mbf');
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    is_camera INTEGER NOT NULL,
    location TEXT NOT NULL,  -- An absolute path (a BLOB if not UTF-8), or a camera's name.
    fingerprint TEXT UNIQUE,
    stamp TEXT,
    duration REAL,
    interrupted INTEGER,
    UNIQUE (is_camera, location)
);
INSERT INTO "sources" VALUES(1,0,'/footage/talk.mp4','f00d','1 2 3',60.0,1);
INSERT INTO "sources" VALUES(2,0,X'2F666F6F746167652F636166E92E6D7034','beef','4 5 6',30.0,1);
INSERT INTO "sources" VALUES(3,1,'door',NULL,NULL,NULL,NULL);
CREATE TABLE templates (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    vector BLOB NOT NULL  -- Little-endian float16.
);
INSERT INTO "templates" VALUES(1,X'003C0000000000000000000000000000');
INSERT INTO "templates" VALUES(2,X'0000003C000000000000000000000000');
INSERT INTO "templates" VALUES(3,X'003C0000000000000000000000000000');
INSERT INTO "templates" VALUES(4,X'003C0000000000000000000000000000');
CREATE TABLE thumbnails (
    track INTEGER PRIMARY KEY REFERENCES tracks ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
INSERT INTO "thumbnails" VALUES(1,X'6669727374');
INSERT INTO "thumbnails" VALUES(2,X'7365636F6E64');
INSERT INTO "thumbnails" VALUES(3,X'62657374');
INSERT INTO "thumbnails" VALUES(4,X'7669736974');
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    person INTEGER REFERENCES people ON DELETE CASCADE,
    start REAL NOT NULL,  -- Seconds into a file, or since 1970 on a camera.
    end REAL NOT NULL,
    quality REAL NOT NULL,
    expires REAL
);
INSERT INTO "tracks" VALUES(1,1,1,1.0,4.5,0.8,NULL);
INSERT INTO "tracks" VALUES(2,1,2,2.0,3.0,0.5,NULL);
INSERT INTO "tracks" VALUES(3,2,1,10.0,12.0,0.9,NULL);
INSERT INTO "tracks" VALUES(4,3,1,1700000000.0,1700000005.0,0.7,1700000100.0);
CREATE INDEX tracks_by_source ON tracks (source);
CREATE INDEX tracks_by_person ON tracks (person);
CREATE INDEX tracks_by_expiry ON tracks (expires) WHERE expires IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sources',3);
INSERT INTO "sqlite_sequence" VALUES('tracks',4);
INSERT INTO "sqlite_sequence" VALUES('people',2);
COMMIT;
