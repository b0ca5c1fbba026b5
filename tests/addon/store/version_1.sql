-- A store as schema version 1 wrote it. Frozen: every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE log (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
INSERT INTO "log" VALUES(1,CAST('[1798884707,"qwen","local","http://127.0.0.1:8080/v1",false,100,40,30,20,10]' AS BLOB));
CREATE TABLE records (
    key TEXT PRIMARY KEY, used REAL NOT NULL, holders INTEGER NOT NULL, size INTEGER NOT NULL, value BLOB NOT NULL);
INSERT INTO "records" VALUES('b8189527d1022eb9c26aab6d22bf21ed',1.79888470768758392329e+09,1,427,CAST('{"response":{"id":"resp_1","object":"response"},"issuer":null,"whole":true,"earlier":[],"input":["+08e2f79c65b1d401037bd76f3d0bb5fd","+5781c967446fb90aab48da6a476307dc"],"output":["95985255a0a1efc3365c625e975b7812"],"echoed":{"instructions":"c14537c017ddf7b6a47d97619edb2b35"}}' AS BLOB));
INSERT INTO "records" VALUES('b6362dcc2e75168e4eac36023463e82b',1.79888470768674826622e+09,1,181,CAST('{"role":"user","content":"One"}' AS BLOB));
INSERT INTO "records" VALUES('4e8bfdc4c54938ff6c66c8af918076ef',1.79888470768674826622e+09,1,183,CAST('{"role":"user","content":"Again"}' AS BLOB));
INSERT INTO "records" VALUES('+08e2f79c65b1d401037bd76f3d0bb5fd',1.79888470768674826622e+09,1,711,CAST('["b6362dcc2e75168e4eac36023463e82b","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef","4e8bfdc4c54938ff6c66c8af918076ef"]' AS BLOB));
INSERT INTO "records" VALUES('+5781c967446fb90aab48da6a476307dc',1.79888470768674826622e+09,1,186,CAST('["4e8bfdc4c54938ff6c66c8af918076ef"]' AS BLOB));
INSERT INTO "records" VALUES('95985255a0a1efc3365c625e975b7812',1.79888470768674826622e+09,1,203,CAST('{"id":"msg_1","role":"assistant","content":"Reply 1"}' AS BLOB));
INSERT INTO "records" VALUES('c14537c017ddf7b6a47d97619edb2b35',1.79888470768785524367e+09,2,161,CAST('"Be brief."' AS BLOB));
INSERT INTO "records" VALUES('3b068ec9730f65347879df82fe8a4fc7',1.79888470768674826622e+09,1,210,CAST('{"content":"95985255a0a1efc3365c625e975b7812","issuer":null}' AS BLOB));
INSERT INTO "records" VALUES('144d3cdbcbeca097e6ec1e3860162a24',1.79888470768785524367e+09,1,428,CAST('{"response":{"id":"resp_2","object":"response"},"issuer":"openai","whole":true,"earlier":["b8189527d1022eb9c26aab6d22bf21ed"],"input":["7930029f15de6229ad6d219bc355f4b6"],"output":["3eead3b3c11184d2c61480cac06b4291"],"echoed":{"instructions":"c14537c017ddf7b6a47d97619edb2b35"}}' AS BLOB));
INSERT INTO "records" VALUES('7930029f15de6229ad6d219bc355f4b6',1.79888470768785524367e+09,1,198,CAST('{"type":"message","role":"user","content":"Two"}' AS BLOB));
INSERT INTO "records" VALUES('3eead3b3c11184d2c61480cac06b4291',1.79888470768785524367e+09,1,203,CAST('{"id":"msg_2","role":"assistant","content":"Reply 2"}' AS BLOB));
INSERT INTO "records" VALUES('89ea101c8b174162935b8c4aec1a3e9e',1.79888470768785524367e+09,1,214,CAST('{"content":"3eead3b3c11184d2c61480cac06b4291","issuer":"openai"}' AS BLOB));
INSERT INTO "records" VALUES('20e5fbe8e2e569788798964148b05a2f',1798884707.68805,1,156,CAST('signed' AS BLOB));
CREATE TABLE total(size);
INSERT INTO "total" VALUES(3461);
CREATE INDEX records_by_use ON records (used);
CREATE TRIGGER added AFTER INSERT ON records BEGIN UPDATE total SET size = size + new.size; END;
CREATE TRIGGER removed AFTER DELETE ON records BEGIN UPDATE total SET size = size - old.size; END;
CREATE TRIGGER resized AFTER UPDATE OF size ON records WHEN new.size != old.size
    BEGIN UPDATE total SET size = size + new.size - old.size; END;
COMMIT;
PRAGMA user_version = 1;
