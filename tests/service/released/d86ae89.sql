-- Written by vecsched d86ae89 with write.py. Every later release must open it: never edit it.
BEGIN TRANSACTION;
CREATE TABLE actions (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	run TEXT, 
	ended_at DOUBLE, 
	checksum TEXT, 
	record TEXT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "actions" VALUES(0,'succeeded','succeeded','research','sweep',1.79854031318248391152e+09,'3622df0e2384079c','{"key":"action/succeeded","version":1,"value":{"id":"succeeded","order":0,"state":"succeeded","attempt":1,"queue":"research","run":"sweep","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313151750,"placed":1798540313152082,"started":1798540313163370,"ended":1798540313182484,"cluster":"east","data":"{\"command\":[\"train\"],\"data\":{\"mine\":1}}","request":{"task":"fit"},"ended_order":0},"check":"3622df0e2384079c"}');
INSERT INTO "actions" VALUES(1,'failed','failed','research',NULL,1.79854031321067094799e+09,'7744d948f6d378a8','{"key":"action/failed","version":1,"value":{"id":"failed","order":1,"state":"failed","attempt":2,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"cpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313193992,"placed":1798540313202696,"ended":1798540313210671,"cluster":"east","data":"{\"command\":[\"train\"]}","request":{"retry":"{\"count\":1,\"backoff\":0.0,\"factor\":2.0,\"cap\":600.0}"},"ended_order":1,"reason":"exit code 4"},"check":"7744d948f6d378a8"}');
INSERT INTO "actions" VALUES(2,'cancelled','cancelled','batch',NULL,1.79854031322933101649e+09,'2c87affcbabed4e6','{"key":"action/cancelled","version":1,"value":{"id":"cancelled","order":2,"state":"cancelled","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":99},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","cause":"cancel","submitted":1798540313221164,"ended":1798540313229331,"data":"{\"command\":[\"never\"]}","ended_order":2},"check":"2c87affcbabed4e6"}');
INSERT INTO "actions" VALUES(3,'gang','running','research',NULL,NULL,'b7aa721e634b1fe5','{"key":"action/gang","version":1,"value":{"id":"gang","order":3,"state":"running","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":2,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313246711,"placed":1798540313246896,"started":1798540313266635,"cluster":"east","data":"{\"command\":[\"train\"],\"env\":{\"SEED\":\"7\"},\"cwd\":\"/data\"}","worker":"a","models":["H100"],"spots":[["a",0,1],["b",0,1]]},"check":"b7aa721e634b1fe5"}');
INSERT INTO "actions" VALUES(4,'waiting','pending','research',NULL,NULL,'8090b512dbe24017','{"key":"action/waiting","version":1,"value":{"id":"waiting","order":4,"state":"pending","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313281275,"data":"{\"command\":[\"train\"]}","request":{"preemptible":true},"wait":"cluster_capacity"},"check":"8090b512dbe24017"}');
INSERT INTO "actions" VALUES(5,'waiting-behind','pending','research',NULL,NULL,'9e5697cdea38443f','{"key":"action/waiting-behind","version":1,"value":{"id":"waiting-behind","order":5,"state":"pending","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313289521,"data":"{\"command\":[\"train\"]}","wait":"behind_head"},"check":"9e5697cdea38443f"}');
INSERT INTO "actions" VALUES(6,'running','running','batch',NULL,NULL,'60cb4436773aa28b','{"key":"action/running","version":1,"value":{"id":"running","order":6,"state":"running","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":2,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313297335,"placed":1798540313297453,"started":1798540313307532,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\"}","worker":"west","models":["A100"]},"check":"60cb4436773aa28b"}');
INSERT INTO "actions" VALUES(7,'stopping','stopping','batch',NULL,NULL,'75966106e1388b4c','{"key":"action/stopping","version":1,"value":{"id":"stopping","order":7,"state":"stopping","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","cause":"cancel","submitted":1798540313325252,"placed":1798540313325386,"started":1798540313335214,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\"}","extra":{"retries":0,"losses":0,"since":1798540313325252,"ready":1798540313325252,"stop_order":1},"worker":"west","models":["A100"]},"check":"75966106e1388b4c"}');
INSERT INTO "actions" VALUES(8,'assigned','assigned','batch',NULL,NULL,'cf4ba0f497653df9','{"key":"action/assigned","version":1,"value":{"id":"assigned","order":8,"state":"assigned","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798540313349508,"placed":1798540313349524,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\"}","worker":"west","models":["A100"]},"check":"cf4ba0f497653df9"}');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE attempts (
	seq BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	ended_at DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (seq, number)
);
INSERT INTO "attempts" VALUES(0,1,4,1.79854031318247079853e+09,'{"seq":0,"number":1,"action":"succeeded","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":3,"output_bytes":7,"started":true,"outcome":"succeeded"}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798540313.152082,"started_at":1798540313.1633604,"ended_at":1798540313.1824708,"outcome":"succeeded","exit_code":0,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":7,"revision":4,"queue":"research","tenant":"science","gpus":1,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(1,1,2,1.79854031320267510407e+09,'{"seq":1,"number":1,"action":"failed","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":4,"outcome":"failed"}],"gpu_models":[null],"address":"127.0.0.1","placed_at":1798540313.194162,"started_at":null,"ended_at":1798540313.202675,"outcome":"failed","exit_code":3,"reason":"exit code 3","stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"research","tenant":"science","gpus":0,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(1,2,2,1.79854031321066141126e+09,'{"seq":1,"number":2,"action":"failed","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":5,"outcome":"failed"}],"gpu_models":[null],"address":"127.0.0.1","placed_at":1798540313.202696,"started_at":null,"ended_at":1798540313.2106614,"outcome":"failed","exit_code":4,"reason":"exit code 4","stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"research","tenant":"science","gpus":0,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(3,1,4,NULL,'{"seq":3,"number":1,"action":"gang","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":6,"started":true},{"worker":"b","ranks":[1],"reports":2,"output_bytes":7,"started":true}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798540313.246896,"started_at":1798540313.2666266,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":20001,"log_bytes":7,"revision":4,"queue":"research","tenant":"science","gpus":4,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(6,1,3,NULL,'{"seq":6,"number":1,"action":"running","cluster":"west","parts":[{"worker":"west","ranks":[0,1],"reports":2,"output_bytes":8,"started":true,"marks":{"1":"2026-01-01T00:00:00Z 1"}}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798540313.297453,"started_at":1798540313.3075256,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":8,"revision":3,"queue":"batch","tenant":"","gpus":2,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(7,1,3,NULL,'{"seq":7,"number":1,"action":"stopping","cluster":"west","parts":[{"worker":"west","ranks":[0],"reports":3,"started":true}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798540313.325386,"started_at":1798540313.335206,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":"cancel","grace":30.0,"port":null,"log_bytes":0,"revision":3,"queue":"batch","tenant":"","gpus":1,"epoch":1,"nodes":[],"note":null}');
INSERT INTO "attempts" VALUES(8,1,2,NULL,'{"seq":8,"number":1,"action":"assigned","cluster":"west","parts":[{"worker":"west","ranks":[0],"reports":4}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798540313.349524,"started_at":null,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"batch","tenant":"","gpus":1,"epoch":1,"nodes":[],"note":"pulling its image"}');
CREATE TABLE clusters (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "clusters" VALUES('east','{"name":"east","nodes":[],"capacity":null,"labels":{},"placement":"cluster"}');
INSERT INTO "clusters" VALUES('west','{"name":"west","nodes":[],"capacity":null,"labels":{"region":"eu"},"placement":"cluster"}');
CREATE TABLE gpu_time (
	day INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (day, tenant, queue)
);
INSERT INTO "gpu_time" VALUES(20816,'science','research',3.038883209228515625e-02);
CREATE TABLE lease (
	epoch BIGINT NOT NULL, 
	holder TEXT, 
	beats BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL
);
INSERT INTO "lease" VALUES(1,'86bd32ee9bcabf49',0,72.0);
CREATE TABLE logs (
	seq BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	start BIGINT NOT NULL, 
	pod INTEGER NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (seq, number, start)
);
INSERT INTO "logs" VALUES(0,1,0,0,X'68C3A96C6C6F0A');
INSERT INTO "logs" VALUES(3,1,0,1,X'7374657020310A');
INSERT INTO "logs" VALUES(6,1,0,1,X'6672616D6520310A');
CREATE TABLE records (
	digest TEXT NOT NULL, 
	checksum TEXT NOT NULL, 
	record TEXT NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "records" VALUES('9017411b5b33d0c3bf956e7af5456075','1ac3922e1117465b','{"key":"queue/default","version":1,"value":{"config":"{\"name\":\"default\",\"priority\":50,\"policy\":\"strict_fifo\",\"clusters\":null,\"max_resources\":null,\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":null}","order":1,"draining":false,"warm_next":false,"head":null,"as_head":null},"check":"1ac3922e1117465b"}');
INSERT INTO "records" VALUES('3fc1cdeb3cfcbd1d220b5b34ba1f5a87','7292644d43c3ff3a','{"key":"cluster/east","version":1,"value":{"config":"{\"name\":\"east\",\"nodes\":[{\"name\":\"a\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"a\"},\"node_names\":[\"a\"]},{\"name\":\"b\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"b\"},\"node_names\":[\"b\"]},{\"name\":\"gone\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"gone\"},\"node_names\":[\"gone\"]}],\"capacity\":null,\"labels\":{},\"placement\":\"nodes\"}","order":2,"healthy":true,"external":[]},"check":"7292644d43c3ff3a"}');
INSERT INTO "records" VALUES('80cdba5814d907bad4720fd8304ffbb4','c07076cc5ed8aa3c','{"key":"cluster/west","version":1,"value":{"config":"{\"name\":\"west\",\"nodes\":[{\"name\":\"n0\",\"count\":2,\"resources\":{\"cpu\":16,\"gpu\":\"A100:4\"},\"labels\":{},\"node_names\":[\"n0\",\"n1\"]}],\"capacity\":null,\"labels\":{\"region\":\"eu\"},\"placement\":\"cluster\"}","order":3,"healthy":true,"external":["{\"cpu\":0,\"memory\":0,\"disk\":0,\"gpu\":\"A100:1\"}"]},"check":"c07076cc5ed8aa3c"}');
INSERT INTO "records" VALUES('94f90da65211ea35fd06f616d4389ded','1607b7470e33d07c','{"key":"tenant/science","version":1,"value":{"config":"{\"name\":\"science\",\"max_runs\":null,\"max_actions\":20,\"max_actions_per_run\":null,\"submit_rate\":null,\"max_resources\":null,\"max_accelerators\":{}}","order":4,"tokens":"1.0","tokens_at":1798540313056126},"check":"1607b7470e33d07c"}');
INSERT INTO "records" VALUES('9b149d10e4f365c3035e40222799b0ad','70e15d2b8ce01041','{"key":"queue/research","version":1,"value":{"config":"{\"name\":\"research\",\"priority\":50,\"policy\":\"strict_fifo\",\"clusters\":[\"east\"],\"max_resources\":{\"gpu\":8},\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":\"science\"}","order":5,"draining":false,"warm_next":true,"head":"waiting","as_head":{"since":1798540313281413,"first_shadow":null,"cluster":"east"}},"check":"70e15d2b8ce01041"}');
INSERT INTO "records" VALUES('58f8625b0b21f777e6f3a7ec4deca15e','d77bf61d5720d1bc','{"key":"queue/batch","version":1,"value":{"config":"{\"name\":\"batch\",\"priority\":10,\"policy\":\"easy_backfill\",\"clusters\":[\"west\"],\"max_resources\":null,\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":null}","order":6,"draining":false,"warm_next":true,"head":null,"as_head":null},"check":"d77bf61d5720d1bc"}');
INSERT INTO "records" VALUES('8cbdfd5f6332f8a1531227d77f530cb0','eab46939bbefde02','{"key":"worker/a","version":1,"value":{"name":"a","order":8,"cluster":"east","slots":10,"connected":true,"node":"a"},"check":"eab46939bbefde02"}');
INSERT INTO "records" VALUES('f076352fe83ce7befc7442906cfb9836','18a4e7fa4ce00dc5','{"key":"node/4/east/gone","version":1,"value":{"cluster":"east","name":"gone","healthy":false,"external":null},"check":"18a4e7fa4ce00dc5"}');
INSERT INTO "records" VALUES('e9ddb00606190c535f4d22f9a7ab9c73','0be71287ff0f89da','{"key":"worker/west","version":1,"value":{"name":"west","order":9,"cluster":"west","slots":10,"connected":true,"node":null},"check":"0be71287ff0f89da"}');
INSERT INTO "records" VALUES('08d7f565ecaab3eacc85e77b8e256509','5a77b53dc86fa126','{"key":"history//fit","version":1,"value":{"task":"fit","demand":null,"order":10,"runtimes":[30402]},"check":"5a77b53dc86fa126"}');
INSERT INTO "records" VALUES('aa28bc2b6ef86bd393abb51a77a99afd','d7d391740fc01d3a','{"key":"history/ffce5e9ba41f4947/fit","version":1,"value":{"task":"fit","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","order":11,"runtimes":[30402]},"check":"d7d391740fc01d3a"}');
INSERT INTO "records" VALUES('24a6fefbb8f25f2c44fa9cd0bf2fe2af','d215150fe2852520','{"key":"worker/b","version":1,"value":{"name":"b","order":12,"cluster":"east","slots":10,"connected":true,"node":"b"},"check":"d215150fe2852520"}');
CREATE TABLE shard (
	epoch BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	meta TEXT, 
	id TEXT NOT NULL
);
INSERT INTO "shard" VALUES(1,32,'{"key":"meta","version":1,"value":{"seq":9,"seen_seq":9,"ended_seq":3,"pool_seq":0,"stop_seq":1,"additions":12,"use_workers":true,"now":1798540313349524,"count":21,"sum":"15faa4da56d160a0"},"check":"fccbd0e57cdde042"}','e1090ef5fa343eb3');
CREATE TABLE tokens (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "tokens" VALUES('admin','{"name":"admin","digest":"4e450c5868aeb016d2246fc75e539720ba35a03724600d38c98f253877ee7422","role":"admin","tenant":null,"cluster":null,"created_at":1798540312.9229305}');
INSERT INTO "tokens" VALUES('reader','{"name":"reader","digest":"1afe0e286848e588f4f0845b6592f40e1ebb4bff56511b9e5265073fd6851f63","role":"read","tenant":"science","cluster":null,"created_at":1798540313.0711102}');
INSERT INTO "tokens" VALUES('east','{"name":"east","digest":"0990c339675aca769d8913c441bdd62c071590b76565b0b09362a1474bb0f291","role":"worker","tenant":null,"cluster":"east","created_at":1798540313.0778115}');
CREATE TABLE workers (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "workers" VALUES('gone','{"name":"gone","session":"session-gone","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"gone"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":true,"gone_at":1798540313.1093373,"survey":null}');
INSERT INTO "workers" VALUES('a','{"name":"a","session":"session-a","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"a"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":null}');
INSERT INTO "workers" VALUES('west','{"name":"west","session":"session-west","cluster":"west","executor":"kubernetes","resources":{},"labels":{"host":"west"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":{"groups":[{"names":["n0","n1"],"resources":{"cpu":16,"gpu":"A100:4"},"labels":{},"fault":null},{"names":["n2"],"resources":{"cpu":16,"gpu":"A100:4"},"labels":{},"fault":"not ready"}],"others":{"n0":{"gpu":1}},"held":{},"left":[],"place":"namespace jobs","slots":100,"problem":null}}');
INSERT INTO "workers" VALUES('b','{"name":"b","session":"session-b","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"b"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":null}');
CREATE INDEX actions_by_id ON actions (id);
CREATE INDEX actions_by_state ON actions (state, seq);
CREATE INDEX actions_by_queue ON actions (queue, seq);
CREATE INDEX actions_by_queue_state ON actions (queue, state, seq);
CREATE INDEX actions_by_run ON actions (run, seq) WHERE run IS NOT NULL;
CREATE INDEX actions_remembered ON actions (seq) WHERE checksum IS NOT NULL;
CREATE INDEX actions_forgotten ON actions (ended_at) WHERE checksum IS NULL;
CREATE INDEX attempts_in_flight ON attempts (seq) WHERE ended_at IS NULL;
COMMIT;
