{#
    The base schema is the model's custom schema, else the target's. Prod uses it as it is, and
    any other target gets <target>_<base>. The var stg_schema_prefix changes that for staging.
#}
{% macro generate_schema_name(custom_schema_name, node) %}
    {% set base = (custom_schema_name or target.schema) | trim %}
    {% if target.name == var('stg_prod_target', 'prod') %}
        {{ return(base) }}
    {% elif target.name == var('stg_target', 'stg') %}
        {{ return(var('stg_schema_prefix', target.name ~ '_') ~ base) }}
    {% endif %}
    {{ return(target.name ~ '_' ~ base) }}
{% endmacro %}
