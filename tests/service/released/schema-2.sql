-- Written by vecsched schema-2 with write.py. Every later release must open it: never edit it.
BEGIN TRANSACTION;
CREATE TABLE actions (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	run TEXT, 
	ended_at DOUBLE, 
	checksum TEXT, 
	record TEXT NOT NULL, owner TEXT, 
	PRIMARY KEY (seq)
);
INSERT INTO "actions" VALUES(0,'succeeded','succeeded','research','sweep',1.79868246442544102662e+09,'e78c27f43b3b5ea6','{"key":"action/succeeded","version":2,"value":{"id":"succeeded","order":0,"state":"succeeded","attempt":1,"queue":"research","run":"sweep","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464397412,"placed":1798682464398037,"started":1798682464408252,"ended":1798682464425441,"cluster":"east","data":"{\"command\":[\"train\"],\"data\":{\"mine\":1},\"owner\":\"admin\"}","request":{"task":"fit"},"ended_order":0},"check":"e78c27f43b3b5ea6"}','admin');
INSERT INTO "actions" VALUES(1,'failed','failed','research',NULL,1.79868246445749402047e+09,'2fec6b8e91a7a879','{"key":"action/failed","version":2,"value":{"id":"failed","order":1,"state":"failed","attempt":2,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"cpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464435375,"placed":1798682464446325,"ended":1798682464457494,"cluster":"east","data":"{\"command\":[\"train\"],\"owner\":\"admin\"}","request":{"retry":"{\"count\":1,\"backoff\":0.0,\"factor\":2.0,\"cap\":600.0}"},"ended_order":1,"reason":"exit code 4"},"check":"2fec6b8e91a7a879"}','admin');
INSERT INTO "actions" VALUES(2,'cancelled','cancelled','batch',NULL,1.79868246447187399858e+09,'8cdedd9460772a86','{"key":"action/cancelled","version":2,"value":{"id":"cancelled","order":2,"state":"cancelled","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":99},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","cause":"cancel","submitted":1798682464463698,"ended":1798682464471874,"data":"{\"command\":[\"never\"],\"owner\":\"admin\"}","ended_order":2},"check":"8cdedd9460772a86"}','admin');
INSERT INTO "actions" VALUES(3,'gang','running','research',NULL,NULL,'d00dc51fb7a5ea02','{"key":"action/gang","version":2,"value":{"id":"gang","order":3,"state":"running","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":2,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464487532,"placed":1798682464487851,"started":1798682464501411,"cluster":"east","data":"{\"command\":[\"train\"],\"env\":{\"SEED\":\"7\"},\"cwd\":\"/data\",\"owner\":\"admin\"}","worker":"a","models":["H100"],"spots":[["a",0,1],["b",0,1]]},"check":"d00dc51fb7a5ea02"}','admin');
INSERT INTO "actions" VALUES(4,'waiting','pending','research',NULL,NULL,'eded14aa53ad9206','{"key":"action/waiting","version":2,"value":{"id":"waiting","order":4,"state":"pending","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464515261,"data":"{\"command\":[\"train\"],\"owner\":\"admin\"}","request":{"preemptible":true},"wait":"cluster_capacity"},"check":"eded14aa53ad9206"}','admin');
INSERT INTO "actions" VALUES(5,'waiting-behind','pending','research',NULL,NULL,'3262d6d1ec5bd3f4','{"key":"action/waiting-behind","version":2,"value":{"id":"waiting-behind","order":5,"state":"pending","attempt":1,"queue":"research","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":2},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464522644,"data":"{\"command\":[\"train\"],\"owner\":\"admin\"}","wait":"behind_head"},"check":"3262d6d1ec5bd3f4"}','admin');
INSERT INTO "actions" VALUES(6,'running','running','batch',NULL,NULL,'837acb59512d2b39','{"key":"action/running","version":2,"value":{"id":"running","order":6,"state":"running","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":2,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464531978,"placed":1798682464532474,"started":1798682464542625,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\",\"owner\":\"admin\"}","request":{"_kind":"image"},"worker":"west","models":["A100"]},"check":"837acb59512d2b39"}','admin');
INSERT INTO "actions" VALUES(7,'stopping','stopping','batch',NULL,NULL,'dbe6afb9ea55a2cc','{"key":"action/stopping","version":2,"value":{"id":"stopping","order":7,"state":"stopping","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","cause":"cancel","submitted":1798682464556837,"placed":1798682464557123,"started":1798682464564249,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\",\"owner\":\"admin\"}","request":{"_kind":"image"},"extra":{"retries":0,"losses":0,"since":1798682464556837,"ready":1798682464556837,"stop_order":1},"worker":"west","models":["A100"]},"check":"dbe6afb9ea55a2cc"}','admin');
INSERT INTO "actions" VALUES(8,'assigned','assigned','batch',NULL,NULL,'2507693201784dfa','{"key":"action/assigned","version":2,"value":{"id":"assigned","order":8,"state":"assigned","attempt":1,"queue":"batch","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464579812,"placed":1798682464579843,"cluster":"west","data":"{\"command\":[\"render\"],\"image\":\"render:1\",\"owner\":\"admin\"}","request":{"_kind":"image"},"worker":"west","models":["A100"]},"check":"2507693201784dfa"}','admin');
INSERT INTO "actions" VALUES(9,'warm-1','assigned','serving','warm',NULL,'0ee3181efa5072cd','{"key":"action/warm-1","version":2,"value":{"id":"warm-1","order":9,"state":"assigned","attempt":1,"queue":"serving","run":"warm","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464653925,"placed":1798682464654389,"cluster":"north","data":"{\"command\":[\"ask\"],\"owner\":\"narrow\",\"environment\":\"model\",\"index\":1,\"run_limit\":1}","request":{"environment":"{\"name\":\"model\",\"demand\":{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]},\"replicas\":[1,1],\"concurrency\":1,\"idle_ttl\":3600.0,\"version\":\"1798682464642136\",\"shrink\":true}","_kind":"environment"},"flags":["started_pool"],"extra":{"retries":0,"losses":0,"since":1798682464653925,"ready":1798682464653925,"pool":1,"replica":0},"worker":"north","models":["H100"],"spots":[["north",0,1]]},"check":"0ee3181efa5072cd"}','narrow');
INSERT INTO "actions" VALUES(10,'warm-2','pending','serving','warm',NULL,'7d1a77c761be8220','{"key":"action/warm-2","version":2,"value":{"id":"warm-2","order":10,"state":"pending","attempt":1,"queue":"serving","run":"warm","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464653925,"data":"{\"command\":[\"ask\"],\"owner\":\"narrow\",\"environment\":\"model\",\"index\":2,\"run_limit\":1}","request":{"environment":"{\"name\":\"model\",\"demand\":{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]},\"replicas\":[1,1],\"concurrency\":1,\"idle_ttl\":3600.0,\"version\":\"1798682464642136\",\"shrink\":true}","_kind":"environment"},"wait":"per_run_concurrency"},"check":"7d1a77c761be8220"}','narrow');
INSERT INTO "actions" VALUES(11,'warm-3','pending','serving','warm',NULL,'f9186ea8951d6586','{"key":"action/warm-3","version":2,"value":{"id":"warm-3","order":11,"state":"pending","attempt":1,"queue":"serving","run":"warm","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","submitted":1798682464653925,"data":"{\"command\":[\"ask\"],\"owner\":\"narrow\",\"environment\":\"model\",\"index\":3,\"run_limit\":1}","request":{"environment":"{\"name\":\"model\",\"demand\":{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]},\"replicas\":[1,1],\"concurrency\":1,\"idle_ttl\":3600.0,\"version\":\"1798682464642136\",\"shrink\":true}","_kind":"environment"},"flags":["on_hold"],"extra":{"retries":0,"losses":0,"since":1798682464653925,"ready":1798682464653925},"wait":"held"},"check":"f9186ea8951d6586"}','narrow');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE attempts (
	seq BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	revision BIGINT NOT NULL, 
	ended_at DOUBLE, 
	body TEXT NOT NULL, 
	PRIMARY KEY (seq, number)
);
INSERT INTO "attempts" VALUES(0,1,4,1.7986824644253377914e+09,'{"seq":0,"number":1,"action":"succeeded","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":3,"output_bytes":7,"started":true,"outcome":"succeeded"}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798682464.398037,"started_at":1798682464.4082406,"ended_at":1798682464.4253378,"outcome":"succeeded","exit_code":0,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":7,"revision":4,"queue":"research","tenant":"science","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.398037,[["H100",1,0,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(1,1,2,1.79868246444615149494e+09,'{"seq":1,"number":1,"action":"failed","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":4,"outcome":"failed"}],"gpu_models":[null],"address":"127.0.0.1","placed_at":1798682464.435663,"started_at":null,"ended_at":1798682464.4461515,"outcome":"failed","exit_code":3,"reason":"exit code 3","stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"research","tenant":"science","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.435663,[["",0,1000,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(1,2,2,1.79868246445742940905e+09,'{"seq":1,"number":2,"action":"failed","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":5,"outcome":"failed"}],"gpu_models":[null],"address":"127.0.0.1","placed_at":1798682464.446325,"started_at":null,"ended_at":1798682464.4574294,"outcome":"failed","exit_code":4,"reason":"exit code 4","stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"research","tenant":"science","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.446325,[["",0,1000,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(3,1,4,NULL,'{"seq":3,"number":1,"action":"gang","cluster":"east","parts":[{"worker":"a","ranks":[0],"reports":6,"started":true},{"worker":"b","ranks":[1],"reports":2,"output_bytes":7,"started":true}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798682464.487851,"started_at":1798682464.501401,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":20001,"log_bytes":7,"revision":4,"queue":"research","tenant":"science","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.487851,[["H100",4,0,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(6,1,3,NULL,'{"seq":6,"number":1,"action":"running","cluster":"west","parts":[{"worker":"west","ranks":[0,1],"reports":2,"output_bytes":8,"started":true,"marks":{"1":"2026-01-01T00:00:00Z 1"}}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798682464.532474,"started_at":1798682464.542615,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":8,"revision":3,"queue":"batch","tenant":"","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.532474,[["A100",2,0,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(7,1,3,NULL,'{"seq":7,"number":1,"action":"stopping","cluster":"west","parts":[{"worker":"west","ranks":[0],"reports":3,"started":true}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798682464.557123,"started_at":1798682464.564239,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":"cancel","grace":30.0,"port":null,"log_bytes":0,"revision":3,"queue":"batch","tenant":"","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"admin","periods":[[1798682464.557123,[["A100",1,0,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(8,1,2,NULL,'{"seq":8,"number":1,"action":"assigned","cluster":"west","parts":[{"worker":"west","ranks":[0],"reports":4}],"gpu_models":["A100"],"address":"127.0.0.1","placed_at":1798682464.579843,"started_at":null,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"batch","tenant":"","epoch":1,"nodes":[],"note":"pulling its image","eviction":null,"owner":"admin","periods":[[1798682464.579843,[["A100",1,0,0,null]]]],"replica":null,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(-1798682464642136,1,2,NULL,'{"seq":-1798682464642136,"number":1,"action":"model","cluster":"north","parts":[{"worker":"north","ranks":[0],"reports":1,"started":true}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798682464.654389,"started_at":1798682464.6661448,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":2,"queue":"serving","tenant":"","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"narrow","periods":[[1798682464.654389,[["H100",1,0,0,null]]]],"replica":0,"in_replica":null,"lost_bytes":0}');
INSERT INTO "attempts" VALUES(9,1,1,NULL,'{"seq":9,"number":1,"action":"warm-1","cluster":"north","parts":[{"worker":"north","ranks":[0]}],"gpu_models":["H100"],"address":"127.0.0.1","placed_at":1798682464.654389,"started_at":null,"ended_at":null,"outcome":null,"exit_code":null,"reason":null,"stop_cause":null,"grace":0,"port":null,"log_bytes":0,"revision":1,"queue":"serving","tenant":"","epoch":1,"nodes":[],"note":null,"eviction":null,"owner":"narrow","periods":[],"replica":null,"in_replica":"-1798682464642136.1","lost_bytes":0}');
CREATE TABLE audit (
	seq INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	actor TEXT NOT NULL, 
	verb TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	fields TEXT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "audit" VALUES(1,1.79868246431336402889e+09,'admin','create','cluster','east','{}');
INSERT INTO "audit" VALUES(2,1798682464.31338,'admin','create','cluster','west','{"labels":{"from":{},"to":{"region":"eu"}}}');
INSERT INTO "audit" VALUES(3,1.79868246431338572495e+09,'admin','create','queue','research','{"clusters":{"from":null,"to":["east"]},"max_resources":{"from":null,"to":{"gpu":8}},"tenant":{"from":null,"to":"science"}}');
INSERT INTO "audit" VALUES(4,1.7986824643133904934e+09,'admin','create','queue','batch','{"priority":{"from":50,"to":10},"policy":{"from":"strict_fifo","to":"easy_backfill"},"clusters":{"from":null,"to":["west"]}}');
INSERT INTO "audit" VALUES(5,1.798682464313393116e+09,'admin','create','tenant','science','{"max_actions":{"from":null,"to":20}}');
INSERT INTO "audit" VALUES(6,1798682464.32543,'admin','create','token','reader','{"role":{"from":null,"to":"read"},"tenant":{"from":null,"to":"science"},"own_only":{"from":null,"to":false}}');
INSERT INTO "audit" VALUES(7,1.79868246433268332484e+09,'admin','create','token','east','{"role":{"from":null,"to":"worker"},"cluster":{"from":null,"to":"east"},"own_only":{"from":null,"to":false}}');
INSERT INTO "audit" VALUES(8,1.79868246447190546994e+09,'admin','cancel','action','cancelled','{"state":{"from":"pending","to":"cancelled"}}');
INSERT INTO "audit" VALUES(9,1.79868246457209658619e+09,'admin','cancel','action','stopping','{"state":{"from":"running","to":"stopping"}}');
INSERT INTO "audit" VALUES(10,1.7986824646079733372e+09,'admin','create','queue','serving','{"clusters":{"from":null,"to":["north"]}}');
INSERT INTO "audit" VALUES(11,1.79868246461402225494e+09,'admin','create','token','narrow','{"role":{"from":null,"to":"submit"},"queues":{"from":null,"to":["serving"]},"own_only":{"from":null,"to":true}}');
INSERT INTO "audit" VALUES(12,1.79868246462305068963e+09,'narrow','create','run','open','{"queue":{"from":null,"to":"serving"}}');
INSERT INTO "audit" VALUES(13,1.79868246464326453208e+09,'narrow','create','environment','model','{"queue":{"from":null,"to":"serving"},"demand":{"from":null,"to":"1 x (1 GPU)"},"replicas":{"from":null,"to":[1,1]},"concurrency":{"from":null,"to":1},"idle_ttl":{"from":null,"to":3600.0},"shrink":{"from":null,"to":true}}');
INSERT INTO "audit" VALUES(14,1.79868246467140984528e+09,'narrow','hold','action','warm-3','{"held":{"from":false,"to":true}}');
CREATE TABLE clusters (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "clusters" VALUES('west','{"name":"west","nodes":[],"capacity":null,"labels":{"region":"eu"},"placement":"cluster"}');
INSERT INTO "clusters" VALUES('east','{"name":"east","nodes":[],"capacity":null,"labels":{},"placement":"cluster"}');
CREATE TABLE environments (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "environments" VALUES('1798682464642136','{"name":"model","queue":"serving","owner":"narrow","created_at":1798682464.6420026,"demand":{"pod_sets":[{"count":1,"resources":{"gpu":1},"name":null,"selector":{},"spread_by":null,"within":null}]},"replicas":[1,1],"concurrency":1,"idle_ttl":3600.0,"shrink":true,"launch":{"command":["serve"]},"serial":1798682464642136,"replicas_started":1,"is_deleted":false}');
CREATE TABLE hourly_usage (
	hour INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	model TEXT NOT NULL, 
	gpu_hours DOUBLE NOT NULL, 
	cpu_hours DOUBLE NOT NULL, 
	memory_gib_hours DOUBLE NOT NULL, 
	cost DOUBLE NOT NULL, 
	PRIMARY KEY (hour, tenant, queue, owner, model)
);
INSERT INTO "hourly_usage" VALUES(499634,'science','research','admin','H100',7.5835651821560325983e-06,0.0,0.0,0.0);
INSERT INTO "hourly_usage" VALUES(499634,'science','research','admin','',0.0,5.99801540374755832269e-06,0.0,0.0);
CREATE TABLE journal (
	revision INTEGER NOT NULL, 
	base TEXT NOT NULL, 
	changed TEXT NOT NULL, 
	PRIMARY KEY (revision)
);
CREATE TABLE lease (
	epoch BIGINT NOT NULL, 
	holder TEXT, 
	beats BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL
);
INSERT INTO "lease" VALUES(1,'da4089a9cf4fbbbb',0,72.0);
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
INSERT INTO "records" VALUES('9017411b5b33d0c3bf956e7af5456075','a0d3fa1d7152fb04','{"key":"queue/default","version":2,"value":{"config":"{\"name\":\"default\",\"priority\":50,\"policy\":\"strict_fifo\",\"clusters\":null,\"max_resources\":null,\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":null,\"half_life\":null,\"order\":\"oldest\",\"prefer\":null}","order":1,"draining":false,"warm_next":false,"head":null,"as_head":null,"later_heads":[],"past":null},"check":"a0d3fa1d7152fb04"}');
INSERT INTO "records" VALUES('3fc1cdeb3cfcbd1d220b5b34ba1f5a87','2102a08f9c5bc5d1','{"key":"cluster/east","version":2,"value":{"config":"{\"name\":\"east\",\"nodes\":[{\"name\":\"a\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"a\"},\"node_names\":[\"a\"]},{\"name\":\"b\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"b\"},\"node_names\":[\"b\"]},{\"name\":\"gone\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"gone\"},\"node_names\":[\"gone\"]}],\"capacity\":null,\"labels\":{},\"placement\":\"nodes\"}","order":2,"healthy":true,"external":[]},"check":"2102a08f9c5bc5d1"}');
INSERT INTO "records" VALUES('80cdba5814d907bad4720fd8304ffbb4','755cbd562ac09ec3','{"key":"cluster/west","version":2,"value":{"config":"{\"name\":\"west\",\"nodes\":[{\"name\":\"n0\",\"count\":2,\"resources\":{\"cpu\":16,\"gpu\":\"A100:4\"},\"labels\":{},\"node_names\":[\"n0\",\"n1\"]}],\"capacity\":null,\"labels\":{\"region\":\"eu\"},\"placement\":\"cluster\"}","order":3,"healthy":true,"external":["{\"cpu\":0,\"memory\":0,\"disk\":0,\"gpu\":\"A100:1\"}"]},"check":"755cbd562ac09ec3"}');
INSERT INTO "records" VALUES('94f90da65211ea35fd06f616d4389ded','e44b1dd221e3d951','{"key":"tenant/science","version":2,"value":{"config":"{\"name\":\"science\",\"max_runs\":null,\"max_actions\":20,\"max_actions_per_run\":null,\"submit_rate\":null,\"max_resources\":null,\"max_accelerators\":{},\"parent\":null,\"guaranteed\":null,\"weight\":null,\"half_life\":null}","order":4,"tokens":"1.0","tokens_at":1798682464312262,"past":null},"check":"e44b1dd221e3d951"}');
INSERT INTO "records" VALUES('9b149d10e4f365c3035e40222799b0ad','56ad1a6b3d7797f4','{"key":"queue/research","version":2,"value":{"config":"{\"name\":\"research\",\"priority\":50,\"policy\":\"strict_fifo\",\"clusters\":[\"east\"],\"max_resources\":{\"gpu\":8},\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":\"science\",\"half_life\":null,\"order\":\"oldest\",\"prefer\":null}","order":5,"draining":false,"warm_next":true,"head":"waiting","as_head":{"since":1798682464515599,"first_shadow":null,"cluster":"east"},"later_heads":[],"past":null},"check":"56ad1a6b3d7797f4"}');
INSERT INTO "records" VALUES('58f8625b0b21f777e6f3a7ec4deca15e','d28f07004bb8e307','{"key":"queue/batch","version":2,"value":{"config":"{\"name\":\"batch\",\"priority\":10,\"policy\":\"easy_backfill\",\"clusters\":[\"west\"],\"max_resources\":null,\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":null,\"half_life\":null,\"order\":\"oldest\",\"prefer\":null}","order":6,"draining":false,"warm_next":true,"head":null,"as_head":null,"later_heads":[],"past":null},"check":"d28f07004bb8e307"}');
INSERT INTO "records" VALUES('8cbdfd5f6332f8a1531227d77f530cb0','635ae0795459c363','{"key":"worker/a","version":2,"value":{"name":"a","order":8,"cluster":"east","slots":10,"connected":true,"node":"a"},"check":"635ae0795459c363"}');
INSERT INTO "records" VALUES('f076352fe83ce7befc7442906cfb9836','488d852f46a5771c','{"key":"node/4/east/gone","version":2,"value":{"cluster":"east","name":"gone","healthy":false,"external":null},"check":"488d852f46a5771c"}');
INSERT INTO "records" VALUES('e9ddb00606190c535f4d22f9a7ab9c73','fe567694ed3330f3','{"key":"worker/west","version":2,"value":{"name":"west","order":9,"cluster":"west","slots":10,"connected":true,"node":null},"check":"fe567694ed3330f3"}');
INSERT INTO "records" VALUES('08d7f565ecaab3eacc85e77b8e256509','31a45450e0c86d48','{"key":"history//fit","version":2,"value":{"task":"fit","demand":null,"order":10,"runtimes":[27404]},"check":"31a45450e0c86d48"}');
INSERT INTO "records" VALUES('aa28bc2b6ef86bd393abb51a77a99afd','c51372f5abefd5c9','{"key":"history/ffce5e9ba41f4947/fit","version":2,"value":{"task":"fit","demand":"{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]}","order":11,"runtimes":[27404]},"check":"c51372f5abefd5c9"}');
INSERT INTO "records" VALUES('24a6fefbb8f25f2c44fa9cd0bf2fe2af','2d274e98f05cad57','{"key":"worker/b","version":2,"value":{"name":"b","order":12,"cluster":"east","slots":10,"connected":true,"node":"b"},"check":"2d274e98f05cad57"}');
INSERT INTO "records" VALUES('8a6fab395374d2c24bd6d514fe07484f','edc358e21c2121f3','{"key":"cluster/north","version":2,"value":{"config":"{\"name\":\"north\",\"nodes\":[{\"name\":\"north\",\"count\":1,\"resources\":{\"cpu\":8,\"gpu\":\"H100:2\"},\"labels\":{\"host\":\"north\"},\"node_names\":[\"north\"]}],\"capacity\":null,\"labels\":{},\"placement\":\"nodes\"}","order":13,"healthy":true,"external":[]},"check":"edc358e21c2121f3"}');
INSERT INTO "records" VALUES('665c97d798d3ac77c7f43bd1060431e2','a46e3f26c70d501d','{"key":"worker/north","version":2,"value":{"name":"north","order":14,"cluster":"north","slots":10,"connected":true,"node":"north"},"check":"a46e3f26c70d501d"}');
INSERT INTO "records" VALUES('df4c09a1b718ce2ebbc470412263efd9','aa9a7f21d016f368','{"key":"queue/serving","version":2,"value":{"config":"{\"name\":\"serving\",\"priority\":50,\"policy\":\"strict_fifo\",\"clusters\":[\"north\"],\"max_resources\":null,\"max_accelerators\":{},\"depth\":null,\"run_concurrency\":null,\"per_run_concurrency\":null,\"action_concurrency\":null,\"guaranteed\":null,\"lend\":\"any\",\"weight\":1.0,\"hold_after\":\"auto\",\"preempt\":false,\"grace\":30.0,\"backfill_depth\":1000,\"on_infeasible\":\"wait\",\"tenant\":null,\"half_life\":null,\"order\":\"oldest\",\"prefer\":null}","order":15,"draining":false,"warm_next":true,"head":null,"as_head":null,"later_heads":[],"past":null},"check":"aa9a7f21d016f368"}');
INSERT INTO "records" VALUES('7a6e4d5a2960f08f5ded2892b20cf5bb','d5b49cd7159ec9ee','{"key":"run/7/serving/open","version":2,"value":{"queue":"serving","name":"open","open":true,"placements":0},"check":"d5b49cd7159ec9ee"}');
INSERT INTO "records" VALUES('568a761ebde287b5467683addfd9dcc4','76d3e68b306d99da','{"key":"pool/1","version":2,"value":{"order":1,"environment":"{\"name\":\"model\",\"demand\":{\"pod_sets\":[{\"count\":1,\"resources\":{\"gpu\":1},\"name\":null,\"selector\":{},\"spread_by\":null,\"within\":null}]},\"replicas\":[1,1],\"concurrency\":1,\"idle_ttl\":3600.0,\"version\":\"1798682464642136\",\"shrink\":true}","replicas":[{"number":0,"queue":"serving","spots":[["north",0,1]],"models":["H100"],"grant":1,"brought_by":9}],"cluster":"north","idle_since":null},"check":"76d3e68b306d99da"}');
INSERT INTO "records" VALUES('9762442917e05640074471d21235c2fe','c4dcf6b26a8c03a5','{"key":"run/7/serving/warm","version":2,"value":{"queue":"serving","name":"warm","open":false,"placements":1,"concurrency":1},"check":"c4dcf6b26a8c03a5"}');
CREATE TABLE runs (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "runs" VALUES('open','{"name":"open","queue":"serving","owner":"narrow","created_at":1798682464.6230404}');
CREATE TABLE shard (
	epoch BIGINT NOT NULL, 
	revision BIGINT NOT NULL, 
	meta TEXT, 
	id TEXT NOT NULL
);
INSERT INTO "shard" VALUES(1,40,'{"key":"meta","version":2,"value":{"seq":12,"seen_seq":12,"ended_seq":3,"pool_seq":1,"stop_seq":1,"additions":15,"use_workers":true,"eviction_round":0,"round_has_evictions":false,"now":1798682464671426,"count":30,"sum":"ff3e1f249fd9d4b6"},"check":"00888afd7303ca72"}','44dd2768ea023b96');
CREATE TABLE tokens (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "tokens" VALUES('admin','{"name":"admin","digest":"78aa160385acb436ab55052e1715273c351834d862dc2085b0d92cfdc1e32955","role":"admin","tenant":null,"cluster":null,"created_at":1798682464.1973355,"queues":null,"own_only":false}');
INSERT INTO "tokens" VALUES('reader','{"name":"reader","digest":"ea93efc7c9df8e1ef7e5e03c0c0263fab192d7d3feec7205fbacb1b1ee8360cc","role":"read","tenant":"science","cluster":null,"created_at":1798682464.3254056,"queues":null,"own_only":false}');
INSERT INTO "tokens" VALUES('east','{"name":"east","digest":"8e72299b1a8cb7c2ed843463aff31d2d9849417b3ad3410a5ad746c5a6c43780","role":"worker","tenant":null,"cluster":"east","created_at":1798682464.3326602,"queues":null,"own_only":false}');
INSERT INTO "tokens" VALUES('narrow','{"name":"narrow","digest":"9698e6df84443ad86d8f8946fab59781b01aa6bc5388d2beec96947da15f996b","role":"submit","tenant":null,"cluster":null,"created_at":1798682464.6139994,"queues":["serving"],"own_only":true}');
CREATE TABLE upgrades (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE workers (
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "workers" VALUES('gone','{"name":"gone","session":"session-gone","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"gone"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":true,"gone_at":1798682464.3582566,"survey":null}');
INSERT INTO "workers" VALUES('a','{"name":"a","session":"session-a","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"a"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":null}');
INSERT INTO "workers" VALUES('west','{"name":"west","session":"session-west","cluster":"west","executor":"kubernetes","resources":{},"labels":{"host":"west"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":{"groups":[{"names":["n0","n1"],"resources":{"cpu":16,"gpu":"A100:4"},"labels":{},"fault":null},{"names":["n2"],"resources":{"cpu":16,"gpu":"A100:4"},"labels":{},"fault":"not ready"}],"others":{"n0":{"gpu":1}},"held":{},"left":[],"place":"namespace jobs","slots":100,"problem":null}}');
INSERT INTO "workers" VALUES('b','{"name":"b","session":"session-b","cluster":"east","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"b"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"survey":null}');
INSERT INTO "workers" VALUES('north','{"name":"north","session":"session-north","cluster":"north","executor":"process","resources":{"cpu":8,"gpu":"H100:2"},"labels":{"host":"north"},"slots":10,"address":"127.0.0.1","heartbeat":60.0,"leaving":false,"gone_at":null,"kinds":["command","environment"],"survey":null}');
CREATE INDEX actions_by_id ON actions (id);
CREATE INDEX actions_by_state ON actions (state, seq);
CREATE INDEX actions_by_queue ON actions (queue, seq);
CREATE INDEX actions_by_queue_state ON actions (queue, state, seq);
CREATE INDEX actions_by_run ON actions (run, seq) WHERE run IS NOT NULL;
CREATE INDEX actions_remembered ON actions (seq) WHERE checksum IS NOT NULL;
CREATE INDEX actions_forgotten ON actions (ended_at) WHERE checksum IS NULL;
CREATE INDEX attempts_in_flight ON attempts (seq) WHERE ended_at IS NULL;
CREATE INDEX actions_by_run_state ON actions (run, queue, state) WHERE run IS NOT NULL;
CREATE INDEX actions_by_owner ON actions (owner, seq) WHERE owner IS NOT NULL;
CREATE INDEX audit_by_actor ON audit (actor, seq);
CREATE INDEX audit_by_name ON audit (name, seq);
CREATE INDEX audit_of_actions ON audit (at) WHERE kind = 'action';
COMMIT;
