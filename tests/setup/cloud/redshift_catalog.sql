-- Redshift's functions and system views, as its manual describes them.
set allow_system_table_mods = on;
set standard_conforming_strings = on;

-- A user can log in. A role has a connection limit of 0, and a group has none.
create role "sys:secadmin" connection limit 0;
create role "sys:monitor" connection limit 0;
create role syslog_access;
create user tests in role "sys:secadmin", "sys:monitor", syslog_access;
create user plain;
create user analyst;
grant create on database dev to tests, plain;

create schema redshift;
grant usage on schema redshift to public;
alter default privileges in schema redshift grant all on tables to public;
create table redshift.layouts (id oid primary key, style int default 9, distkey name, sortkey name[], is_interleaved bool);
create table redshift.encodings (id oid, attname name, encoding int, primary key (id, attname));
create table redshift.definitions (id oid primary key, statement text);
create table redshift.guards (id oid, kind text, name text, grantee text);
create table redshift.policies (kind text, name text, expression text);
create table redshift.history (
    query_id bigint primary key, username name, session_id int, transaction_id bigint, is_open bool,
    status char(10), start_time timestamp, query_text char(4000));
set search_path = pg_catalog;

create function getdate() returns timestamp language sql stable
    as $$ select date_trunc('second', statement_timestamp()::timestamp) $$;
create function dateadd(unit text, amount bigint, moment timestamp) returns timestamp language sql immutable
    as $$ select moment + (amount || ' ' || unit)::interval $$;
create function datediff(unit text, first timestamp, last timestamp) returns bigint language sql immutable as $$
    select case unit
        when 'year' then extract(year from last) - extract(year from first)
        when 'month' then 12 * (extract(year from last) - extract(year from first))
            + extract(month from last) - extract(month from first)
        else extract(epoch from date_trunc(unit, last) - date_trunc(unit, first))
            / extract(epoch from ('1 ' || unit)::interval) end $$;
create function convert_timezone(source text, target text, moment timestamp) returns timestamp language sql immutable
    as $$ select moment at time zone source at time zone target $$;
create function convert_timezone(target text, moment timestamp) returns timestamp language sql immutable
    as $$ select convert_timezone('UTC', target, moment) $$;
create function trunc(timestamp) returns date language sql immutable as $$ select $1::date $$;
-- As on Redshift, the type counts.
create function fnv_hash(value anyelement, seed bigint default 0) returns bigint language sql stable
    as $$ select hashtextextended(pg_typeof(value)::text || format('%s', value), seed) where value is not null $$;
create function strtol(digits text, base int) returns bigint language sql immutable
    as $$ select ('x' || lpad(digits, 16, '0'))::bit(64)::bigint $$;
create or replace function text(boolean) returns text language plpgsql immutable
    as $$ begin raise 'cannot cast type boolean to character varying' using errcode = '42846'; end $$;
create function user_is_member_of(member name, role name) returns bool language sql
    as $$ select pg_has_role(member, role, 'member') $$;
create function pg_get_late_binding_view_cols() returns setof record language plpgsql as $$ begin end $$;

-- Postgres takes `c.reldiststyle` for a call of such a function.
create function reldiststyle(pg_class) returns int language sql
    as $$ select coalesce((select style from redshift.layouts where id = $1.oid), 9) $$;
create function attisdistkey(pg_attribute) returns bool language sql
    as $$ select exists (select from redshift.layouts where id = $1.attrelid and distkey = $1.attname) $$;
create function attsortkeyord(pg_attribute) returns int language sql as $$
    select coalesce((select array_position(sortkey, $1.attname) * case when is_interleaved then -1 else 1 end
        from redshift.layouts where id = $1.attrelid), 0) $$;
create function attencodingtype(pg_attribute) returns int language sql
    as $$ select coalesce((select encoding from redshift.encodings where id = $1.attrelid and attname = $1.attname), 1) $$;
create function redshift.encoding_names() returns text[] language sql
    as $$ select '{none,az64,bytedict,delta,lzo,runlength,zstd}'::text[] $$;
create function format_encoding(int) returns text language sql as $$ select (redshift.encoding_names())[$1] $$;
create function adsrc(pg_attrdef) returns text language sql as $$ select pg_get_expr($1.adbin, $1.adrelid) $$;
create function proisagg(pg_proc) returns bool language sql as $$ select $1.prokind = 'a' $$;
create function redshift.identity(int, int) returns int language sql as $$ select $1 $$;

create function redshift.kind_of(grantee oid) returns text language sql as $$
    select coalesce((select case when rolcanlogin then 'user' when rolconnlimit = 0 then 'role' else 'group' end
        from pg_roles where oid = grantee), 'public') $$;
-- Redshift's access lists mark groups, and leave roles out.
create function access_list(pg_class) returns text[] language sql as $$
    select array(select case kind when 'group' then 'group ' else '' end || entry
        from unnest($1.relacl) as entry,
            lateral (select redshift.kind_of(min(grantee)) as kind from aclexplode(array[entry])) as kinds
        where kind <> 'role') $$;
create function redshift.viewdef(view oid) returns text language sql
    as $$ select coalesce((select statement from redshift.definitions where id = view), pg_get_viewdef(view)) $$;

create view redshift.relations as select c.oid as id, nspname::text, relname::text, relacl
    from pg_class c join pg_namespace n on n.oid = relnamespace;
create view redshift.named_guards as select * from redshift.guards join redshift.relations using (id);
create view redshift.privileges as
    select nspname as namespace_name, relname as relation_name, column_name, privilege_type, is_grantable as admin_option,
        case grantee when 0 then 'public' else pg_get_userbyid(grantee)::text end as identity_name,
        redshift.kind_of(grantee) as identity_type
    from redshift.relations, lateral (select null::text as column_name, relacl as list
        union all select attname, attacl from pg_attribute where attrelid = id and not attisdropped) as lists, aclexplode(list);
create view svv_relation_privileges as
    select namespace_name, relation_name, privilege_type, identity_name, identity_type, admin_option from redshift.privileges
    where column_name is null and (pg_has_role('syslog_access', 'member') or identity_name = current_user);
create view svv_column_privileges as
    select namespace_name, relation_name, column_name, privilege_type, identity_name, identity_type from redshift.privileges
    where column_name is not null and (pg_has_role('sys:monitor', 'member') or identity_name = current_user);
create view svv_rls_relation as select nspname as relschema, relname, true as is_rls_on
    from redshift.named_guards where kind = 'security' and pg_has_role('sys:secadmin', 'member');
create view svv_rls_attached_policy as select nspname as relschema, relname, name as polname
    from redshift.named_guards where kind = 'rls' and pg_has_role('sys:secadmin', 'member');
create view svv_attached_masking_policy as select name as policy_name, nspname as schema_name, relname as table_name,
        grantee, redshift.kind_of(to_regrole(grantee)) as grantee_type
    from redshift.named_guards where kind = 'masking' and pg_has_role('sys:secadmin', 'member');
create view svv_rls_policy as select name as polname, expression as polqual
    from redshift.policies where kind = 'rls' and pg_has_role('sys:secadmin', 'member');
create view svv_masking_policy as select name as policy_name, expression as policy_expression
    from redshift.policies where kind = 'masking' and pg_has_role('sys:secadmin', 'member');
create view svv_user_grants as select pg_get_userbyid(member)::text as user_name, pg_get_userbyid(roleid)::text as role_name
    from pg_auth_members where redshift.kind_of(roleid) = 'role';
create view svv_datashare_objects as
    select 'OUTBOUND'::text as share_type, name as share_name, nspname || '.' || relname as object_name
    from redshift.named_guards where kind = 'datashare' and pg_has_role('syslog_access', 'member');
create view svv_user_info as select current_user::text as user_name,
    case when pg_has_role('syslog_access', 'member') then 'UNRESTRICTED' else 'RESTRICTED' end as syslog_access;
create view sys_query_history as select query_id, session_id, transaction_id, status, start_time, query_text
    from redshift.history where username = current_user or pg_has_role('syslog_access', 'member');
create view svv_transactions as select transaction_id as xid, session_id as pid from redshift.history where is_open;
create view svv_all_tables as
    select table_catalog::text as database_name, table_schema::text as schema_name, table_name::text,
        replace(table_type, 'BASE ', '') as table_type from information_schema.tables;
create view svv_table_info as select oid as table_id, pg_relation_size(oid) / 1048576 + 1 as size
    from pg_class where relkind = 'r' and pg_relation_size(oid) > 0;
grant select on svv_table_info to "sys:monitor";
create view pg_external_schema as select 0::oid as esoid where false;
create view svv_external_columns as select text '' as schemaname, text '' as tablename, text '' as columnname,
    text '' as external_type, 0 as columnnum where false;
grant select on svv_relation_privileges, svv_column_privileges, svv_rls_relation, svv_rls_attached_policy,
    svv_attached_masking_policy, svv_datashare_objects, svv_user_info, sys_query_history, svv_transactions,
    svv_rls_policy, svv_masking_policy, svv_user_grants, svv_all_tables, pg_external_schema, svv_external_columns to public;

create function redshift.explain(relation regclass) returns table ("QUERY PLAN" text) language sql as $$
    select case when not pg_has_role('sys:secadmin', 'member')
        and exists (select from redshift.guards where id = relation and kind = 'security')
        then 'XN RLS SecureScan ' else 'XN Seq Scan on ' end || relation $$;

-- An index that is not marked unique enforces nothing, but a foreign key must find one that is.
create function redshift.mark_keys(is_unique bool) returns void language sql security definer as $$
    update pg_index set indisunique = is_unique from pg_constraint
    where conindid = indexrelid and contype in ('p', 'u') and indisunique <> is_unique
        and connamespace::regnamespace::text not in ('pg_catalog', 'redshift') $$;

-- A late-binding view runs its text each time, so it depends on no table.
create function redshift.rows_of(query text) returns jsonb language plpgsql stable as $$
declare found jsonb;
begin
    execute format('select jsonb_agg(late_row) from (%s) as late_row', query) into found;
    return found;
end $$;
create function redshift.create_late_view(head text, name text, query text) returns void language plpgsql as $$
declare columns text;
begin
    execute format('create temporary view late_columns as %s', query);
    select string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' order by attnum) into columns
        from pg_attribute where attrelid = 'pg_temp.late_columns'::regclass;
    drop view pg_temp.late_columns;
    query := format('%s %s as select * from jsonb_to_recordset(redshift.rows_of(%L)) as late (%s)', head, name, query, columns);
    execute query;
exception when invalid_table_definition then
    execute 'drop view ' || name;
    execute query;
end $$;
